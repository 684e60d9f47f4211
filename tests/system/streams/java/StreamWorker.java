import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Base64;
import software.amazon.kinesis.exceptions.KinesisClientLibException;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ProcessRecordsInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.processor.RecordProcessorCheckpointer;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** The twin of worker.js in KCL, with the same arguments. It checkpoints each batch, and SIGTERM stops it gracefully. */
public final class StreamWorker implements ShardRecordProcessor {
  private static final FileOutputStream OUT = new FileOutputStream(FileDescriptor.out);
  private static boolean printsCounts;

  public static void main(String[] args) {
    printsCounts = args[4].equals("counts");
    var configs = Setup.onLoopbackStream(args[0], args[1], args[2], StreamWorker::new);
    var coordinator = configs.coordinatorConfig();
    var leases = configs.leaseManagementConfig().failoverTimeMillis(Long.parseLong(args[3]));
    // This also turns off the worker metrics, for which KCL would ask the cloud's metadata address.
    Release.tune(coordinator, leases, "takers", () -> 0);
    // The benchmark keeps KCL's defaults.
    if (!printsCounts) coordinator.parentShardPollIntervalMillis(1000);
    Setup.run(configs, coordinator, leases, new PollingConfig(args[0], configs.kinesisClient()));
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
