import java.util.concurrent.atomic.AtomicInteger;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.exceptions.KinesisClientLibException;
import software.amazon.kinesis.exceptions.KinesisClientLibRetryableException;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ProcessRecordsInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/**
 * A whole KCL worker that checkpoints every record. SIGTERM stops it gracefully.
 *
 * <p>Arguments: endpoint, table, worker id, shards, lease duration in ms, mode. It prints {@code @ EVENT SHARD VALUE}.
 */
public final class Worker implements ShardRecordProcessor {
  private static final AtomicInteger RUNNING = new AtomicInteger();
  private String shard;

  public static void main(String[] args) {
    long durationMs = Long.parseLong(args[4]);
    ConfigsBuilder configs = Setup.configs(Setup.dynamodb(args[0]), args[1], args[2], Integer.parseInt(args[3]), Worker::new);
    var coordinator = configs.coordinatorConfig().shardConsumerDispatchPollIntervalMillis(500);
    // Without consistent reads KCL may start from an old checkpoint, which would be no fault of its peer's.
    var leases = configs.leaseManagementConfig().failoverTimeMillis(durationMs).consistentReads(true).maxLeasesToStealAtOneTime(4);
    Release.tune(coordinator, leases, args[5], RUNNING::get);
    var polling = new PollingConfig("stream", configs.kinesisClient());
    polling.idleTimeBetweenReadsInMillis(2_000);
    Setup.run(configs, coordinator, leases, polling);
  }

  private void print(String event, String value) {
    System.out.println("@ " + event + " " + shard + " " + value);
  }

  @Override
  public void initialize(InitializationInput input) {
    shard = input.shardId();
    RUNNING.incrementAndGet();
    print("start", input.extendedSequenceNumber().sequenceNumber());
  }

  @Override
  public void processRecords(ProcessRecordsInput input) {
    for (var record : input.records()) {
      try {
        input.checkpointer().checkpoint(record.sequenceNumber());
        print("saved", record.sequenceNumber());
      } catch (KinesisClientLibException | KinesisClientLibRetryableException lost) {
        print("refused", record.sequenceNumber());
      }
    }
  }

  private void end(String reason) {
    if (shard == null) return;
    RUNNING.decrementAndGet();
    print("end", reason);
    shard = null;
  }

  @Override
  public void leaseLost(LeaseLostInput input) {
    end("lost");
  }

  @Override
  public void shutdownRequested(ShutdownRequestedInput input) {
    end("asked");
  }

  @Override
  public void shardEnded(ShardEndedInput input) {
    throw new IllegalStateException("no shard of this stream ends");
  }
}
