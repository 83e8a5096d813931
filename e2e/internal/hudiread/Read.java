import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.sql.DataFrameReader;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.collection.JavaConverters;

/** Answers queries.json with Spark, in answers.json. hudiread.go describes both. */
public final class Read {
  private static final DateTimeFormatter MICROS =
      DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSS");
  private static final Comparator<String> BY_CODE_POINT =
      Comparator.comparing(text -> text.codePoints().toArray(), Arrays::compare);

  private Read() {}

  public static void main(String[] args) throws IOException {
    SparkSession spark =
        SparkSession.builder()
            .master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
            .config("spark.sql.extensions", "org.apache.spark.sql.hudi.HoodieSparkSessionExtension")
            .config("spark.sql.datetime.java8API.enabled", "true")
            .config("spark.sql.session.timeZone", "UTC")
            .getOrCreate();
    spark.sparkContext().setLogLevel("ERROR");
    ObjectMapper json = new ObjectMapper();
    List<Map<String, Object>> answers = new ArrayList<>();
    for (JsonNode query : json.readTree(new File("queries.json"))) {
      try {
        answers.add(answer(read(spark, query)));
      } catch (Exception refusal) {
        answers.add(Map.of("error", describe(refusal)));
      }
    }
    json.writeValue(new File("answers.json"), answers);
    spark.stop();
  }

  private static Dataset<Row> read(SparkSession spark, JsonNode query) {
    DataFrameReader reader = spark.read().format("hudi");
    if (!query.get("as_of").asText().isEmpty()) {
      reader = reader.option("as.of.instant", query.get("as_of").asText());
    }
    if (query.get("read_optimized").asBoolean()) {
      reader = reader.option("hoodie.datasource.query.type", "read_optimized");
    }
    return reader.load(query.get("path").asText());
  }

  private static Map<String, Object> answer(Dataset<Row> table) {
    return Map.of(
        "columns",
        Arrays.stream(table.schema().fields())
            .map(field -> Map.of("name", field.name(), "type", field.dataType().catalogString()))
            .toList(),
        "rows",
        table.collectAsList().stream().map(Read::toJson).toList());
  }

  private static String describe(Throwable error) {
    return error + (error.getCause() == null ? "" : "\ncaused by " + describe(error.getCause()));
  }

  private static Object toJson(Object value) {
    if (value instanceof Row row) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (int i = 0; i < row.size(); i++) {
        fields.put(row.schema().fields()[i].name(), toJson(row.get(i)));
      }
      return fields;
    }
    if (value instanceof scala.collection.Map<?, ?> map) {
      Map<String, Object> entries = new TreeMap<>(BY_CODE_POINT);
      JavaConverters.mapAsJavaMap(map).forEach((key, item) -> entries.put((String) key, toJson(item)));
      return entries;
    }
    if (value instanceof scala.collection.Seq<?> list) {
      return JavaConverters.seqAsJavaList(list).stream().map(Read::toJson).toList();
    }
    if (value instanceof Float number) {
      return number.doubleValue();
    }
    if (value instanceof BigDecimal number) {
      return number.toPlainString();
    }
    if (value instanceof byte[] bytes) {
      return Base64.getEncoder().encodeToString(bytes);
    }
    if (value instanceof Instant time) {
      return MICROS.format(time.atOffset(ZoneOffset.UTC)) + "Z";
    }
    if (value instanceof LocalDateTime time) {
      return MICROS.format(time);
    }
    return value instanceof LocalDate day ? day.toString() : value;
  }
}
