import java.net.URI;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.cloudwatch.CloudWatchAsyncClient;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.coordinator.CoordinatorConfig;
import software.amazon.kinesis.coordinator.Scheduler;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.ShardRecordProcessorFactory;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** KCL's clients. The only one that opens a connection is DynamoDB's, and only to loopback. */
final class Setup {
  static DynamoDbAsyncClient dynamodb(String endpoint) {
    URI uri = URI.create(endpoint);
    if (!"127.0.0.1".equals(uri.getHost())) throw new IllegalArgumentException(endpoint + " is not on loopback");
    return DynamoDbAsyncClient.builder()
        .endpointOverride(uri)
        .region(Region.US_EAST_1)
        .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("fake", "fake")))
        .build();
  }

  static ConfigsBuilder configs(
      DynamoDbAsyncClient dynamodb, String table, String worker, int shards, ShardRecordProcessorFactory processors) {
    return new ConfigsBuilder("stream", table, new EndlessStream(shards), dynamodb, new NoCloudWatch(), worker, processors);
  }

  /** Runs a worker that sends no metrics, until SIGTERM stops it gracefully. */
  static void run(
      ConfigsBuilder configs, CoordinatorConfig coordinator, LeaseManagementConfig leases, PollingConfig polling) {
    Scheduler scheduler = new Scheduler(
        configs.checkpointConfig(),
        coordinator,
        leases,
        configs.lifecycleConfig(),
        configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
        configs.processorConfig(),
        configs.retrievalConfig().retrievalSpecificConfig(polling));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> scheduler.startGracefulShutdown().join()));
    scheduler.run();
  }

  /** Every call throws. */
  private static final class NoCloudWatch implements CloudWatchAsyncClient {
    @Override
    public String serviceName() {
      return SERVICE_NAME;
    }

    @Override
    public void close() {}
  }
}
