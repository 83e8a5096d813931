import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Has JsonConverter read each message and write it again. A line of input holds, with spaces between
 * them, replace.null.with.default for reading, the same for writing, decimal.format and the message.
 * A line of output is the new message, or "error: " and the reason.
 */
public class ConnectOracle {
    private static final Map<String, JsonConverter> converters = new HashMap<>();

    private static JsonConverter converter(String replaceNull, String decimals) {
        return converters.computeIfAbsent(replaceNull + decimals, key -> {
            JsonConverter converter = new JsonConverter();
            converter.configure(Map.of("replace.null.with.default", replaceNull, "decimal.format", decimals), false);
            return converter;
        });
    }

    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ", 4);
            try {
                SchemaAndValue read = converter(words[0], words[2]).toConnectData("topic", words[3].getBytes(UTF_8));
                out.println(new String(converter(words[1], words[2]).fromConnectData("topic", read.schema(), read.value()), UTF_8));
            } catch (RuntimeException e) {
                out.println("error: " + e.toString().replaceAll("[\r\n]", " "));
            }
        }
        out.flush();
    }
}
