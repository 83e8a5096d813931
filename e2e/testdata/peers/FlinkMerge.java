import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Merges Debezium events by key, from topic to topic, exactly once.
 * Arguments: the broker, the two topics, and a folder for checkpoints.
 */
public final class FlinkMerge {
    private static final long WINDOW_MILLIS = 50;
    private static final ObjectMapper JSON = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final ObjectReader EVENTS = JSON.readerFor(Event.class);
    private static final ObjectWriter ROWS = JSON.writerFor(Row.class);

    private FlinkMerge() {}

    /** A row of the table. */
    public static final class Row {
        public int id;
        public String stamp;
        public String status;
        public Integer quantity;
        public String customer;
        public Double total;
        public Boolean paid;
        public String note;
    }

    /** A change. A delete has no row after it. */
    public static final class Event {
        public Row before;
        public Row after;

        int key() {
            return after == null ? before.id : after.id;
        }
    }

    private static final class Decoder extends AbstractDeserializationSchema<Event> {
        private static final long serialVersionUID = 1;

        @Override
        public Event deserialize(byte[] message) throws IOException {
            return EVENTS.readValue(message);
        }
    }

    /** Emits the last change to each key in each window. */
    private static final class Merger extends KeyedProcessFunction<Integer, Event, Event> {
        private static final long serialVersionUID = 1;
        private transient ValueState<Event> last;

        @Override
        public void open(OpenContext context) {
            last = getRuntimeContext().getState(new ValueStateDescriptor<>("last", Event.class));
        }

        @Override
        public void processElement(Event event, Context context, Collector<Event> out) throws IOException {
            if (last.value() == null) {
                // Rounded, so that the timers of a window fire together.
                long window = context.timerService().currentProcessingTime() / WINDOW_MILLIS;
                context.timerService().registerProcessingTimeTimer((window + 1) * WINDOW_MILLIS);
            }
            last.update(event);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Event> out) throws IOException {
            out.collect(last.value());
            last.clear();
        }
    }

    private record Encoder(String topic) implements KafkaRecordSerializationSchema<Event> {
        @Override
        public ProducerRecord<byte[], byte[]> serialize(Event event, KafkaSinkContext context, Long time) {
            byte[] key = ("{\"id\":" + event.key() + "}").getBytes(StandardCharsets.UTF_8);
            try {
                return new ProducerRecord<>(topic, key, event.after == null ? null : ROWS.writeValueAsBytes(event.after));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        String broker = args[0];
        KafkaSource<Event> source = KafkaSource.<Event>builder()
                .setBootstrapServers(broker)
                .setTopics(args[1])
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperty("isolation.level", "read_committed")
                .setValueOnlyDeserializer(new Decoder())
                .build();
        KafkaSink<Event> sink = KafkaSink.<Event>builder()
                .setBootstrapServers(broker)
                .setRecordSerializer(new Encoder(args[2]))
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(args[2])
                .setProperty("transaction.timeout.ms", "300000")
                .setProperty("batch.size", "1000000")
                .setProperty("linger.ms", "50")
                .setProperty("compression.type", "snappy")
                .build();
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(Configuration.fromMap(Map.of(
                "execution.checkpointing.interval", "5s",
                "execution.checkpointing.dir", "file://" + args[3],
                "restart-strategy.type", "none",
                "pipeline.object-reuse", "true",
                // Fails if a type would fall back on the slow serializer.
                "pipeline.generic-types", "false",
                "rest.bind-address", "127.0.0.1",
                "jobmanager.bind-host", "127.0.0.1",
                "taskmanager.bind-host", "127.0.0.1")));
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "events")
                .keyBy(Event::key, Types.INT)
                .process(new Merger())
                .sinkTo(sink);
        env.execute();
    }
}
