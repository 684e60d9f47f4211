import java.net.URI;
import java.util.concurrent.TimeUnit;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.awscore.client.builder.AwsClientBuilder;
import software.amazon.awssdk.http.Protocol;
import software.amazon.awssdk.http.nio.netty.NettyNioAsyncHttpClient;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.cloudwatch.CloudWatchAsyncClient;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.common.InitialPositionInStream;
import software.amazon.kinesis.common.InitialPositionInStreamExtended;
import software.amazon.kinesis.coordinator.CoordinatorConfig;
import software.amazon.kinesis.coordinator.Scheduler;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.ShardRecordProcessorFactory;
import software.amazon.kinesis.processor.SingleStreamTracker;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** KCL's clients. They connect only to loopback. */
final class Setup {
  private static <B extends AwsClientBuilder<B, ?>> B onLoopback(B builder, String endpoint) {
    URI uri = URI.create(endpoint);
    if (!"127.0.0.1".equals(uri.getHost())) throw new IllegalArgumentException(endpoint + " is not on loopback");
    return builder
        .endpointOverride(uri)
        .region(Region.US_EAST_1)
        .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("fake", "fake")));
  }

  static DynamoDbAsyncClient dynamodb(String endpoint) {
    return onLoopback(DynamoDbAsyncClient.builder(), endpoint).build();
  }

  /** For a stream's oldest records, on the servers that the environment names. */
  static ConfigsBuilder onLoopbackStream(String stream, String table, String worker, ShardRecordProcessorFactory processors) {
    var kinesis = onLoopback(KinesisAsyncClient.builder(), System.getenv("AWS_ENDPOINT_URL_KINESIS"))
        .httpClientBuilder(NettyNioAsyncHttpClient.builder().protocol(Protocol.HTTP1_1))
        .build();
    var dynamodb = dynamodb(System.getenv("AWS_ENDPOINT_URL_DYNAMODB"));
    var oldest = InitialPositionInStreamExtended.newInitialPosition(InitialPositionInStream.TRIM_HORIZON);
    return new ConfigsBuilder(
        new SingleStreamTracker(stream, oldest), table, kinesis, dynamodb, new NoCloudWatch(), worker, processors);
  }

  /** For a stream that is a model inside the process. */
  static ConfigsBuilder configs(
      DynamoDbAsyncClient dynamodb, String table, String worker, int shards, ShardRecordProcessorFactory processors) {
    return new ConfigsBuilder("stream", table, new EndlessStream(shards), dynamodb, new NoCloudWatch(), worker, processors);
  }

  /** Runs a worker that sends no metrics, until SIGTERM stops it gracefully. */
  static void run(
      ConfigsBuilder configs, CoordinatorConfig coordinator, LeaseManagementConfig leases, PollingConfig polling) {
    run(new Scheduler(
        configs.checkpointConfig(),
        coordinator,
        leases,
        configs.lifecycleConfig(),
        configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
        configs.processorConfig(),
        configs.retrievalConfig().retrievalSpecificConfig(polling)));
  }

  static void run(Scheduler scheduler) {
    // KCL's graceful shutdown can wait for ever, so its own daemon limits the wait too.
    Runnable stop = () -> scheduler.startGracefulShutdown().orTimeout(60, TimeUnit.SECONDS).join();
    Runtime.getRuntime().addShutdownHook(new Thread(stop));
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
