import com.amazonaws.services.dynamodbv2.streamsadapter.AmazonDynamoDBStreamsAdapterClient;
import com.amazonaws.services.dynamodbv2.streamsadapter.StreamsSchedulerFactory;
import com.amazonaws.services.dynamodbv2.streamsadapter.model.DynamoDBStreamsProcessRecordsInput;
import com.amazonaws.services.dynamodbv2.streamsadapter.polling.DynamoDBStreamsPollingConfig;
import com.amazonaws.services.dynamodbv2.streamsadapter.processor.DynamoDBStreamsShardRecordProcessor;
import java.net.URI;
import java.util.List;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.dynamodb.streams.DynamoDbStreamsClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.common.InitialPositionInStream;
import software.amazon.kinesis.common.InitialPositionInStreamExtended;
import software.amazon.kinesis.exceptions.KinesisClientLibException;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.FormerStreamsLeasesDeletionStrategy.NoLeaseDeletionStrategy;
import software.amazon.kinesis.processor.RecordProcessorCheckpointer;

/** A worker on KCL's adapter for DynamoDB Streams. Arguments: stream ARN, table, name, lease duration, kind of keys. */
public final class AdapterWorker implements DynamoDBStreamsShardRecordProcessor {
  public static void main(String[] args) {
    URI endpoint = URI.create(System.getenv("AWS_ENDPOINT_URL_DYNAMODB_STREAMS"));
    if (!"127.0.0.1".equals(endpoint.getHost())) throw new IllegalArgumentException(endpoint + " is not on loopback");
    var streams = DynamoDbStreamsClient.builder()
        .endpointOverride(endpoint)
        .region(Region.US_EAST_1)
        .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("fake", "fake")))
        .build();
    var adapter = new AmazonDynamoDBStreamsAdapterClient(streams, Region.US_EAST_1);
    var dynamodb = Setup.dynamodb(System.getenv("AWS_ENDPOINT_URL_DYNAMODB"));
    var cloudWatch = Setup.configs(dynamodb, args[1], args[2], 1, AdapterWorker::new).cloudWatchClient();
    var oldest = InitialPositionInStreamExtended.newInitialPosition(InitialPositionInStream.TRIM_HORIZON);
    var tracker = args[4].equals("multi")
        ? StreamsSchedulerFactory.createMultiStreamTracker(List.of(args[0]), oldest, new NoLeaseDeletionStrategy())
        : StreamsSchedulerFactory.createSingleStreamTracker(args[0], oldest);
    var configs = new ConfigsBuilder(tracker, args[1], adapter, dynamodb, cloudWatch, args[2], AdapterWorker::new);
    var coordinator = configs.coordinatorConfig().parentShardPollIntervalMillis(1000);
    var leases = configs.leaseManagementConfig().failoverTimeMillis(Long.parseLong(args[3]));
    // This also turns off the worker metrics, for which KCL would ask the cloud's metadata address.
    Release.tune(coordinator, leases, "takers", () -> 0);
    var scheduler = StreamsSchedulerFactory.createScheduler(
        configs.checkpointConfig(),
        coordinator,
        leases,
        configs.lifecycleConfig(),
        configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
        configs.processorConfig(),
        configs.retrievalConfig().retrievalSpecificConfig(new DynamoDBStreamsPollingConfig(adapter)),
        adapter);
    Setup.run(scheduler);
  }

  @Override
  public void processRecords(DynamoDBStreamsProcessRecordsInput input) {
    var lines = new StringBuilder();
    for (var record : input.records()) {
      lines.append("\"number\":{\"N\":\"").append(record.getRecord().dynamodb().newImage().get("number").n()).append("\"}\n");
    }
    System.out.write(lines.toString().getBytes(), 0, lines.length());
    System.out.flush();
    checkpoint(input.checkpointer());
  }

  private static void checkpoint(RecordProcessorCheckpointer checkpointer) {
    try {
      checkpointer.checkpoint();
    } catch (KinesisClientLibException lost) {
      System.err.println("a checkpoint was refused: " + lost);
    }
  }

  @Override
  public void shardEnded(ShardEndedInput input) {
    checkpoint(input.checkpointer());
  }

  @Override
  public void initialize(InitializationInput input) {}

  @Override
  public void leaseLost(LeaseLostInput input) {}

  @Override
  public void shutdownRequested(ShutdownRequestedInput input) {}
}
