import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.Base64;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.http.Protocol;
import software.amazon.awssdk.http.nio.netty.NettyNioAsyncHttpClient;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.common.InitialPositionInStream;
import software.amazon.kinesis.common.InitialPositionInStreamExtended;
import software.amazon.kinesis.exceptions.KinesisClientLibException;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ProcessRecordsInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.processor.RecordProcessorCheckpointer;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.processor.SingleStreamTracker;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** The twin of worker.js in KCL, with the same arguments. It checkpoints each batch, and SIGTERM stops it gracefully. */
public final class StreamWorker implements ShardRecordProcessor {
  private static final FileOutputStream OUT = new FileOutputStream(FileDescriptor.out);
  private static boolean printsCounts;

  public static void main(String[] args) {
    printsCounts = args[4].equals("counts");
    URI endpoint = URI.create(System.getenv("AWS_ENDPOINT_URL_KINESIS"));
    if (!"127.0.0.1".equals(endpoint.getHost())) throw new IllegalArgumentException(endpoint + " is not on loopback");
    var kinesis = KinesisAsyncClient.builder()
        .endpointOverride(endpoint)
        .region(Region.US_EAST_1)
        .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("fake", "fake")))
        .httpClientBuilder(NettyNioAsyncHttpClient.builder().protocol(Protocol.HTTP1_1))
        .build();
    var dynamodb = Setup.dynamodb(System.getenv("AWS_ENDPOINT_URL_DYNAMODB"));
    var cloudWatch = Setup.configs(dynamodb, args[1], args[2], 1, StreamWorker::new).cloudWatchClient();
    var oldest = InitialPositionInStreamExtended.newInitialPosition(InitialPositionInStream.TRIM_HORIZON);
    var configs = new ConfigsBuilder(
        new SingleStreamTracker(args[0], oldest), args[1], kinesis, dynamodb, cloudWatch, args[2], StreamWorker::new);
    var coordinator = configs.coordinatorConfig();
    var leases = configs.leaseManagementConfig().failoverTimeMillis(Long.parseLong(args[3]));
    // This also turns off the worker metrics, for which KCL would ask the cloud's metadata address.
    Release.tune(coordinator, leases, "takers", () -> 0);
    // The benchmark keeps KCL's defaults.
    if (!printsCounts) coordinator.parentShardPollIntervalMillis(1000);
    Setup.run(configs, coordinator, leases, new PollingConfig(args[0], kinesis));
  }

  @Override
  public void processRecords(ProcessRecordsInput input) {
    var lines = new StringBuilder();
    if (printsCounts) {
      lines.append(input.records().size()).append('\n');
    } else {
      for (var record : input.records()) {
        byte[] data = new byte[record.data().remaining()];
        record.data().get(data);
        lines.append("{\"data\":\"").append(Base64.getEncoder().encodeToString(data)).append("\"}\n");
      }
    }
    try {
      OUT.write(lines.toString().getBytes());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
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
