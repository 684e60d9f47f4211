import java.lang.reflect.Method;
import java.util.concurrent.ConcurrentHashMap;
import software.amazon.kinesis.coordinator.CoordinatorConfig.ClientVersionConfig;
import software.amazon.kinesis.coordinator.MigrationAdaptiveLeaseAssignmentModeProvider;
import software.amazon.kinesis.coordinator.MigrationAdaptiveLeaseAssignmentModeProvider.LeaseAssignmentMode;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.leases.dynamodb.DynamoDBLeaseSerializer;
import software.amazon.kinesis.lifecycle.events.InitializationInput;
import software.amazon.kinesis.lifecycle.events.LeaseLostInput;
import software.amazon.kinesis.lifecycle.events.ProcessRecordsInput;
import software.amazon.kinesis.lifecycle.events.ShardEndedInput;
import software.amazon.kinesis.lifecycle.events.ShutdownRequestedInput;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/**
 * A KCL worker that only holds leases. Arguments: table, shards, mode.
 *
 * <p>The modes are "shipped"; "tuned", where takers steal freely and no leader is waited for; and "coordinator", which
 * takes and renews with no shard consumers.
 */
public final class Holder implements ShardRecordProcessor {
  private String shard;

  public static void main(String[] args) throws Exception {
    var dynamodb = Setup.dynamodb(System.getenv("AWS_ENDPOINT_URL_DYNAMODB"));
    String worker = "worker-" + ProcessHandle.current().pid();
    var configs = Setup.configs(dynamodb, args[0], worker, Integer.parseInt(args[1]), Holder::new);
    var coordinator = configs.coordinatorConfig();
    var leases = configs.leaseManagementConfig();
    // Otherwise KCL asks the cloud's metadata address what it runs on.
    leases.workerUtilizationAwareAssignmentConfig().disableWorkerMetrics(true);
    if (args[2].equals("coordinator")) coordinate(leases);
    if (args[2].equals("tuned")) {
      coordinator.clientVersionConfig(ClientVersionConfig.CLIENT_VERSION_CONFIG_COMPATIBLE_WITH_2X);
      coordinator.skipShardSyncAtWorkerInitializationIfLeasesExist(true).shardConsumerDispatchPollIntervalMillis(100);
      leases.maxLeasesToStealAtOneTime(1000);
    }
    Setup.run(configs, coordinator, leases, new PollingConfig("stream", configs.kinesisClient()));
  }

  private static void coordinate(LeaseManagementConfig leases) throws Exception {
    var mode = new MigrationAdaptiveLeaseAssignmentModeProvider();
    Method initialize = mode.getClass().getDeclaredMethod("initialize", boolean.class, LeaseAssignmentMode.class);
    initialize.setAccessible(true);
    // Only a mode that may still change starts the taker.
    initialize.invoke(mode, true, LeaseAssignmentMode.DEFAULT_LEASE_COUNT_BASED_ASSIGNMENT);
    var coordinator = leases.leaseManagementFactory(new DynamoDBLeaseSerializer(), false)
        .createLeaseCoordinator(new NullMetricsFactory(), new ConcurrentHashMap<>());
    coordinator.start(mode);
    Thread.sleep(Long.MAX_VALUE);
  }

  @Override
  public void initialize(InitializationInput input) {
    shard = input.shardId();
    System.out.println("@ start " + shard);
  }

  @Override
  public void leaseLost(LeaseLostInput input) {
    System.out.println("@ lost " + shard);
  }

  @Override
  public void processRecords(ProcessRecordsInput input) {}

  @Override
  public void shutdownRequested(ShutdownRequestedInput input) {}

  @Override
  public void shardEnded(ShardEndedInput input) {}
}
