import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.function.IntSupplier;
import software.amazon.kinesis.coordinator.CoordinatorConfig;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.leases.LeaseManagementConfig;

/** What differs in KCL 2, which has no leader, no handoff and no throughput. */
final class Release {
  static void tune(CoordinatorConfig coordinator, LeaseManagementConfig leases, String mode, IntSupplier running) {
    if (!mode.equals("takers")) throw new IllegalArgumentException("KCL 2 has no mode " + mode);
  }

  static void setCheckpointOwner(Lease lease, String checkpointOwner) {}

  static void set(Lease lease, String name, JsonNode value) {
    throw new IllegalArgumentException("KCL 2 has no " + name);
  }

  static void describe(Lease lease, ObjectNode fields) {}

  /** The first two predicates of a "lease" line. */
  static String judge(Lease lease, String[] words) {
    lease.lastCounterIncrementNanos(words[4] == null ? null : (Long) MILLISECONDS.toNanos(Long.parseLong(words[4])));
    long duration = MILLISECONDS.toNanos(Long.parseLong(words[7]));
    long now = MILLISECONDS.toNanos(Long.parseLong(words[8]));
    return lease.isExpired(duration, now) + "," + lease.isAvailable(duration, now) + ",";
  }
}
