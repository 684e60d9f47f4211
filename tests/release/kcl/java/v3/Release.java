import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;
import java.util.Objects;
import java.util.function.IntSupplier;
import software.amazon.kinesis.coordinator.CoordinatorConfig;
import software.amazon.kinesis.coordinator.CoordinatorConfig.ClientVersionConfig;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.worker.metric.OperatingRange;
import software.amazon.kinesis.worker.metric.WorkerMetric;
import software.amazon.kinesis.worker.metric.WorkerMetricType;

/** What differs in KCL 3. */
final class Release {
  /** The modes are "takers" (compatible with 2.x), and "throughput" and "cpu": what a leader balances by. */
  static void tune(CoordinatorConfig coordinator, LeaseManagementConfig leases, String mode, IntSupplier running) {
    long duration = leases.failoverTimeMillis();
    if (mode.equals("takers")) coordinator.clientVersionConfig(ClientVersionConfig.CLIENT_VERSION_CONFIG_COMPATIBLE_WITH_2X);
    var balancing = leases.workerUtilizationAwareAssignmentConfig()
        .workerMetricsReporterFreqInMillis(2 * duration)
        .noOfPersistedMetricsPerWorkerMetrics(1)
        .varianceBalancingFrequency(1);
    // With neither of these, KCL asks the cloud's metadata address what it runs on.
    if (mode.equals("cpu")) balancing.workerMetricList(List.of(new Cpu(running)));
    else balancing.disableWorkerMetrics(true);
    setIfKnown(leases, "dynamoDbLockBasedLeaderLeaseDurationInMillis", 4 * duration);
    setIfKnown(leases, "dynamoDbLockBasedLeaderHeartbeatPeriodInMillis", duration);
  }

  /** The lock's timings are fixed before 3.2. */
  private static void setIfKnown(LeaseManagementConfig leases, String name, long value) {
    try {
      LeaseManagementConfig.class.getMethod(name, long.class).invoke(leases, value);
    } catch (NoSuchMethodException fixed) {
      return;
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  static void setCheckpointOwner(Lease lease, String checkpointOwner) {
    lease.checkpointOwner(checkpointOwner);
  }

  static void set(Lease lease, String name, JsonNode value) {
    switch (name) {
      case "checkpointOwner" -> lease.checkpointOwner(value.textValue());
      case "throughputKbps" -> lease.throughputKBps(value.asDouble());
      default -> throw new IllegalArgumentException(name);
    }
  }

  static void describe(Lease lease, ObjectNode fields) {
    fields.put("checkpointOwner", lease.checkpointOwner()).put("throughputKbps", lease.throughputKBps());
  }

  /** The predicates of a "lease" line. */
  static String judge(Lease lease, String[] words) {
    lease.lastCounterIncrementNanos(words[4] == null ? null : (Long) MILLISECONDS.toNanos(Long.parseLong(words[4])));
    lease.checkpointOwnerTimeoutTimestampMillis(Long.valueOf(words[5])).isExpiredOrUnassigned(Boolean.parseBoolean(words[6]));
    long duration = MILLISECONDS.toNanos(Long.parseLong(words[7]));
    long nowMs = Long.parseLong(words[8]);
    long now = MILLISECONDS.toNanos(nowMs);
    return lease.isExpired(duration, now) + "," + lease.isAvailable(duration, now) + "," + lease.shutdownRequested()
        + "," + lease.blockedOnPendingCheckpoint(nowMs) + "," + lease.isEligibleForGracefulShutdown()
        + "," + Objects.requireNonNullElse(lease.actualOwner(), "-");
  }

  /** A processor whose load follows the number of shards, whatever else the machine does. */
  private record Cpu(IntSupplier running) implements WorkerMetric {
    @Override
    public String getShortName() {
      return "C";
    }

    @Override
    public WorkerMetricValue capture() {
      return WorkerMetricValue.builder().value(2.0 + 5 * running.getAsInt()).build();
    }

    @Override
    public OperatingRange getOperatingRange() {
      return OperatingRange.builder().maxUtilization(100).build();
    }

    @Override
    public WorkerMetricType getWorkerMetricType() {
      return WorkerMetricType.CPU;
    }
  }
}
