import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.hadoop.conf.Configuration;
import org.apache.hudi.client.HoodieJavaWriteClient;
import org.apache.hudi.client.WriteStatus;
import org.apache.hudi.client.common.HoodieJavaEngineContext;
import org.apache.hudi.common.config.TypedProperties;
import org.apache.hudi.common.engine.EngineType;
import org.apache.hudi.common.model.HoodieAvroPayload;
import org.apache.hudi.common.model.HoodieAvroRecord;
import org.apache.hudi.common.model.HoodieCommitMetadata;
import org.apache.hudi.common.model.HoodieRecord;
import org.apache.hudi.common.model.HoodieRecordLocation;
import org.apache.hudi.common.model.HoodieTableType;
import org.apache.hudi.common.table.HoodieTableMetaClient;
import org.apache.hudi.common.table.timeline.HoodieTimeline;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.config.HoodieWriteConfig;
import org.apache.hudi.hadoop.fs.HadoopFSUtils;
import org.apache.hudi.keygen.BaseKeyGenerator;
import org.apache.hudi.keygen.factory.HoodieAvroKeyGeneratorFactory;
import org.apache.hudi.storage.StorageConfiguration;

/**
 * Writes tables with Hudi's Java client, in the way of Hudi's Connect sink, which Maven Central
 * does not have. The argument is a JSON file of runs, which hudi_takeover_test.go describes.
 */
public final class HudiConnectSink {
  private static final String OFFSETS = "kafka.commit.offsets";
  private static final StorageConfiguration<Configuration> STORAGE =
      HadoopFSUtils.getStorageConf(new Configuration());

  private final TypedProperties properties = new TypedProperties();
  private final BaseKeyGenerator keys;
  private final HoodieTableMetaClient table;

  public static void main(String[] args) throws IOException {
    for (JsonNode run : new ObjectMapper().readTree(new File(args[0]))) {
      new HudiConnectSink(run.get("Properties")).play(run.path("Commits"));
    }
    System.exit(0); // The client leaves threads behind.
  }

  private HudiConnectSink(JsonNode given) throws IOException {
    given.fields().forEachRemaining(key -> properties.put(key.getKey(), key.getValue().asText()));
    keys = (BaseKeyGenerator) HoodieAvroKeyGeneratorFactory.createKeyGenerator(properties);
    HoodieWriteConfig config = config(Map.of());
    // The connector does this at each start. Of a nested key field it records only the column.
    table =
        HoodieTableMetaClient.withPropertyBuilder()
            .setTableType(HoodieTableType.COPY_ON_WRITE)
            .setPayloadClass(HoodieAvroPayload.class)
            .setRecordKeyFields(joinUpTo("\\.", keys.getRecordKeyFieldNames()))
            .setPartitionFields(joinUpTo(":", keys.getPartitionPathFields()))
            .setKeyGeneratorClassProp(config.getKeyGeneratorClass())
            .fromProperties(properties)
            .initTable(STORAGE, config.getBasePath());
  }

  private static String joinUpTo(String end, List<String> fields) {
    return fields.stream().map(field -> field.split(end)[0]).collect(Collectors.joining(","));
  }

  private HoodieWriteConfig config(Map<String, String> more) {
    Properties all = new Properties();
    all.putAll(properties);
    all.putAll(more);
    return HoodieWriteConfig.newBuilder().withEngineType(EngineType.JAVA).withProperties(all).build();
  }

  private HoodieJavaWriteClient<HoodieAvroPayload> client(Map<String, String> more) {
    return new HoodieJavaWriteClient<>(new HoodieJavaEngineContext(STORAGE), config(more));
  }

  private boolean mergesOnRead() {
    return table.getTableType() == HoodieTableType.MERGE_ON_READ;
  }

  /** The coordinator commits. It knows no schema, which is why its commits hold an empty one. */
  private void play(JsonNode commits) throws IOException {
    long next = storedOffset();
    try (HoodieJavaWriteClient<HoodieAvroPayload> coordinator = client(Map.of())) {
      for (JsonNode commit : commits) {
        String instant = coordinator.startCommit();
        coordinator.transitionInflight(instant);
        List<WriteStatus> written = write(instant, commit);
        if (commit.get("Unfinished").asBoolean()) {
          return;
        }
        next += commit.path("Rows").size();
        coordinator.commit(instant, written, Option.of(new HashMap<>(Map.of(OFFSETS, "0=" + next))));
        if (mergesOnRead()) {
          coordinator.scheduleCompaction(Option.empty());
        }
      }
    }
  }

  private long storedOffset() throws IOException {
    String action = mergesOnRead() ? HoodieTimeline.DELTA_COMMIT_ACTION : HoodieTimeline.COMMIT_ACTION;
    HoodieTimeline commits =
        table.getActiveTimeline().filterCompletedInstants().filter(in -> in.getAction().equals(action));
    if (commits.empty()) {
      return 0;
    }
    byte[] last = commits.getInstantDetails(commits.lastInstant().get()).get();
    String offsets = HoodieCommitMetadata.fromBytes(last, HoodieCommitMetadata.class).getMetadata(OFFSETS);
    return Long.parseLong(offsets.substring("0=".length()));
  }

  /** A participant writes the files, with a client of its own. */
  private List<WriteStatus> write(String instant, JsonNode commit) throws IOException {
    if (commit.path("Rows").isEmpty()) {
      return List.of();
    }
    Schema schema = new Schema.Parser().parse(commit.get("Schema").asText());
    Map<String, HoodieRecord<HoodieAvroPayload>> byKey = new LinkedHashMap<>();
    for (JsonNode text : commit.get("Rows")) {
      GenericRecord row =
          new GenericDatumReader<GenericRecord>(schema)
              .read(null, DecoderFactory.get().jsonDecoder(schema, text.asText()));
      HoodieRecord<HoodieAvroPayload> record =
          new HoodieAvroRecord<>(keys.getKey(row), new HoodieAvroPayload(Option.of(row)));
      // Each pair of a Kafka partition and a folder has one file group.
      UUID group = UUID.nameUUIDFromBytes(("0-" + record.getPartitionPath()).getBytes(StandardCharsets.UTF_8));
      HoodieRecordLocation location =
          new HoodieRecordLocation(instant, group.toString().replace("-", "").toUpperCase());
      record.unseal();
      record.setCurrentLocation(location);
      record.setNewLocation(location);
      record.seal();
      byKey.put(record.getRecordKey(), record);
    }
    Map<String, String> participant =
        Map.of(
            "hoodie.avro.schema", schema.toString(),
            "hoodie.auto.commit", "false",
            "hoodie.index.type", "INMEMORY",
            "hoodie.archive.automatic", "false",
            "hoodie.clean.automatic", "false");
    try (HoodieJavaWriteClient<HoodieAvroPayload> writer = client(participant)) {
      List<HoodieRecord<HoodieAvroPayload>> records = new ArrayList<>(byKey.values());
      List<WriteStatus> written =
          mergesOnRead()
              ? writer.upsertPreppedRecords(records, instant)
              : writer.bulkInsertPreppedRecords(records, instant, Option.empty());
      if (written.stream().anyMatch(WriteStatus::hasErrors)) {
        throw new IOException("not all rows were written: " + written);
      }
      return written;
    }
  }
}
