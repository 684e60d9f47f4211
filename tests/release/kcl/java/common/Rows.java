import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.TreeSet;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.kinesis.common.HashKeyRangeForLease;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.leases.LeaseRefresher;
import software.amazon.kinesis.leases.MultiStreamLease;
import software.amazon.kinesis.leases.dynamodb.DynamoDBLeaseSerializer;
import software.amazon.kinesis.leases.dynamodb.DynamoDBMultiStreamLeaseSerializer;
import software.amazon.kinesis.retrieval.kpl.ExtendedSequenceNumber;

/** Plays the stories of rows.test.js on KCL's lease refresher. Arguments: endpoint, input file, output file. */
public final class Rows {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    DynamoDbAsyncClient dynamodb = Setup.dynamodb(args[0]);
    var results = JSON.createArrayNode();
    for (JsonNode job : JSON.readTree(new File(args[1]))) {
      boolean multiStream = job.has("stream");
      var serializer = multiStream ? new DynamoDBMultiStreamLeaseSerializer() : new DynamoDBLeaseSerializer();
      LeaseRefresher table = Setup.configs(dynamodb, job.get("table").asText(), "rows", 1, () -> null)
          .leaseManagementConfig()
          .consistentReads(true)
          .leaseManagementFactory(serializer, multiStream)
          .createLeaseRefresher();
      ObjectNode result = results.addObject();
      var told = result.putArray("told");
      for (JsonNode story : job.get("stories")) told.add(JSON.valueToTree(play(table, job.path("stream").textValue(), story)));
      var leases = result.putObject("leases");
      for (Lease lease : table.listLeases()) leases.set(lease.leaseKey(), describe(lease));
    }
    JSON.writeValue(new File(args[2]), results);
    System.exit(0);
  }

  private static List<String> play(LeaseRefresher table, String stream, JsonNode story) throws Exception {
    String key = story.get("key").asText();
    Lease lease = stream == null ? new Lease() : new MultiStreamLease().streamIdentifier(stream).shardId(key);
    lease.leaseKey(stream == null ? key : MultiStreamLease.getLeaseKey(stream, key));
    lease.checkpoint(ExtendedSequenceNumber.TRIM_HORIZON);
    Lease copy = null;
    List<String> told = new ArrayList<>();
    for (JsonNode step : story.get("steps")) {
      Lease subject = step.has("stale") ? copy : lease;
      set(subject, step.path("set"));
      boolean ok = true;
      switch (step.get("do").asText()) {
        case "copy" -> copy = lease.copy();
        case "create" -> ok = table.createLeaseIfNotExists(subject);
        case "renew" -> ok = table.renewLease(subject);
        case "take" -> ok = table.takeLease(subject, step.get("owner").asText());
        case "evict" -> ok = table.evictLease(subject);
        case "update" -> ok = table.updateLease(subject);
        case "delete" -> table.deleteLease(subject);
        default -> throw new IllegalArgumentException(step.toString());
      }
      told.add(ok + " " + subject.leaseCounter() + " " + subject.leaseOwner() + " " + subject.ownerSwitchesSinceCheckpoint());
    }
    return told;
  }

  private static void set(Lease lease, JsonNode fields) {
    fields.fieldNames().forEachRemaining(name -> {
      JsonNode value = fields.get(name);
      switch (name) {
        case "counter" -> lease.leaseCounter(Long.valueOf(value.asText()));
        case "owner" -> lease.leaseOwner(value.textValue());
        case "ownerSwitches" -> lease.ownerSwitchesSinceCheckpoint(Long.valueOf(value.asText()));
        case "checkpoint" -> lease.checkpoint(position(value.asText()));
        case "pendingCheckpoint" -> lease.pendingCheckpoint(value.isNull() ? null : position(value.asText()));
        case "pendingState" -> lease.pendingCheckpointState(value.isNull() ? null : Base64.getDecoder().decode(value.asText()));
        case "parents" -> lease.parentShardIds(List.of(JSON.convertValue(value, String[].class)));
        case "children" -> lease.childShardIds(List.of(JSON.convertValue(value, String[].class)));
        case "hashRange" -> lease.hashKeyRange(HashKeyRangeForLease.deserialize(value.get(0).asText(), value.get(1).asText()));
        default -> Release.set(lease, name, value);
      }
    });
  }

  static ExtendedSequenceNumber position(String text) {
    String[] parts = text.split(":");
    return new ExtendedSequenceNumber(parts[0], parts.length > 1 ? Long.parseLong(parts[1]) : 0L);
  }

  private static String text(ExtendedSequenceNumber position) {
    if (position == null) return null;
    return position.sequenceNumber() + (position.subSequenceNumber() == 0 ? "" : ":" + position.subSequenceNumber());
  }

  private static ObjectNode describe(Lease lease) {
    byte[] state = lease.pendingCheckpointState();
    HashKeyRangeForLease range = lease.hashKeyRangeForLease();
    MultiStreamLease multi = lease instanceof MultiStreamLease ? (MultiStreamLease) lease : null;
    ObjectNode fields = JSON.createObjectNode()
        .put("counter", lease.leaseCounter().toString())
        .put("owner", lease.leaseOwner())
        .put("ownerSwitches", lease.ownerSwitchesSinceCheckpoint().toString())
        .put("checkpoint", text(lease.checkpoint()))
        .put("pendingCheckpoint", text(lease.pendingCheckpoint()))
        .put("pendingState", state == null ? null : Base64.getEncoder().encodeToString(state))
        .put("stream", multi == null ? null : multi.streamIdentifier())
        .put("shardId", multi == null ? null : multi.shardId())
        .putPOJO("parents", new TreeSet<>(lease.parentShardIds()))
        .putPOJO("children", new TreeSet<>(lease.childShardIds()))
        .putPOJO("hashRange", range == null ? null : List.of(range.serializedStartingHashKey(), range.serializedEndingHashKey()));
    Release.describe(lease, fields);
    return fields;
  }
}
