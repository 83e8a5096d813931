import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Applies a topic of Debezium events to the table orders, in batches, as a JDBC sink of Kafka Connect does.
 * Arguments: the broker, the topic, and the database's URL.
 */
public final class JdbcLoader {
    private static final int BATCH = 5000;
    private static final String DELETE = "DELETE FROM orders WHERE id = ?";
    private static final String UPSERT = "INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            + " stamp = EXCLUDED.stamp, status = EXCLUDED.status, quantity = EXCLUDED.quantity, customer = EXCLUDED.customer,"
            + " total = EXCLUDED.total, paid = EXCLUDED.paid, note = EXCLUDED.note";

    private JdbcLoader() {}

    public static void main(String[] args) {
        int tasks = Runtime.getRuntime().availableProcessors();
        for (int i = 0; i < tasks; i++) {
            int task = i;
            new Thread(() -> {
                try {
                    load(args[0], args[1], args[2], task, tasks);
                } catch (SQLException | RuntimeException e) {
                    e.printStackTrace();
                    System.exit(1);
                }
            }).start();
        }
    }

    private static void load(String broker, String topic, String url, int task, int tasks) throws SQLException {
        Map<String, Object> settings = Map.of("bootstrap.servers", broker, "group.id", topic, "auto.offset.reset", "earliest",
                "isolation.level", "read_committed", "max.poll.records", BATCH);
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                JsonConverter keys = new JsonConverter();
                JsonConverter values = new JsonConverter();
                Connection database = DriverManager.getConnection(url + "&reWriteBatchedInserts=true");
                PreparedStatement upsert = database.prepareStatement(UPSERT);
                PreparedStatement delete = database.prepareStatement(DELETE)) {
            keys.configure(Map.of(), true);
            values.configure(Map.of(), false);
            database.setAutoCommit(false);
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .filter(info -> info.partition() % tasks == task)
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            consumer.assign(partitions);
            while (!partitions.isEmpty()) {
                // The last row of each key, or null after a delete.
                Map<Integer, Struct> rows = new LinkedHashMap<>();
                for (ConsumerRecord<byte[], byte[]> message : consumer.poll(Duration.ofSeconds(1))) {
                    Struct key = (Struct) keys.toConnectData(topic, message.key()).value();
                    Struct event = (Struct) values.toConnectData(topic, message.value()).value();
                    rows.put(key.getInt32("id"), event.getStruct("after"));
                }
                apply(rows, upsert, delete);
                database.commit();
            }
        }
    }

    private static void apply(Map<Integer, Struct> rows, PreparedStatement upsert, PreparedStatement delete) throws SQLException {
        for (Map.Entry<Integer, Struct> entry : rows.entrySet()) {
            Struct row = entry.getValue();
            if (row == null) {
                delete.setInt(1, entry.getKey());
                delete.addBatch();
                continue;
            }
            for (Field field : row.schema().fields()) {
                upsert.setObject(field.index() + 1, row.get(field));
            }
            upsert.addBatch();
        }
        upsert.executeBatch();
        delete.executeBatch();
    }
}
