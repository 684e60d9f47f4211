import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.retrieval.kpl.ExtendedSequenceNumber;

/** KCL's real takers in virtual time. The table and the renewers are models, with KCL's intervals. */
final class Fleet {
  private static final long WRITE_MS = 5;
  private static final long TAKER_DELAY_MS = 2 * (Takers.DURATION_MS + 25);
  private static final long RENEWAL_MS = Takers.DURATION_MS / 3 - 25;

  final VirtualTime time = new VirtualTime();
  final Random random;
  final List<Member> members = new ArrayList<>();
  final List<Double> gaps = new ArrayList<>();
  private final Map<String, Lease> table = new LinkedHashMap<>();
  private final Map<String, Long> robbedAt = new HashMap<>();
  private final Map<String, Long> droppedAt = new HashMap<>();
  private final int steals;
  long moves;
  long lastMoveAt;
  long heldTwiceMs;

  Fleet(long seed, int leases, int steals) {
    random = new Random(seed);
    this.steals = steals;
    for (int index = 0; index < leases; index++) {
      Lease lease = new Lease();
      lease.leaseKey("shardId-" + index);
      lease.checkpoint(ExtendedSequenceNumber.TRIM_HORIZON);
      table.put(lease.leaseKey(), lease);
    }
  }

  /** Starts workers at random moments within {@code spreadMs}, and returns at the last. */
  void startOver(int workers, long spreadMs) {
    long began = time.now;
    for (long after : random.longs(workers, 0, spreadMs + 1).sorted().toArray()) {
      time.sleep(began + after - time.now);
      members.add(new Member("worker-" + members.size()));
    }
  }

  /** Runs until every lease is held and none has moved for three passes. Returns when the last one moved. */
  long settle() {
    long began = time.now;
    while (time.now < Math.max(began, lastMoveAt) + 3 * TAKER_DELAY_MS
        || members.stream().mapToInt(member -> member.held.size()).sum() != table.size()) {
      time.sleep(1_000);
    }
    return lastMoveAt;
  }

  void end() {
    members.forEach(Member::stop);
    time.sleep(2 * TAKER_DELAY_MS);
  }

  final class Member {
    final Set<String> held = ConcurrentHashMap.newKeySet();
    private final String id;
    private boolean isAlive = true;

    Member(String id) {
      this.id = id;
      var taker = Takers.create(id, (proxy, method, args) -> answer(method, args)).withMaxLeasesToStealAtOneTime(steals);
      time.spawn(() -> {
        for (; isAlive; time.sleep(TAKER_DELAY_MS)) Takers.take(taker, () -> time.now);
      });
      time.spawn(() -> {
        for (; isAlive; time.sleep(RENEWAL_MS)) held.removeIf(key -> !renew(table.get(key)));
      });
    }

    /** KCL's taker mode releases nothing, so a clean stop and a crash leave the same rows. */
    void stop() {
      isAlive = false;
      held.forEach(key -> droppedAt.put(key, time.now));
      held.clear();
    }

    private boolean renew(Lease row) {
      boolean isMine = id.equals(row.leaseOwner());
      if (isMine) row.leaseCounter(row.leaseCounter() + 1);
      else heldTwiceMs += time.now - robbedAt.get(id + row.leaseKey());
      return isMine;
    }

    private Object answer(Method method, Object[] args) {
      return switch (method.getName()) {
        case "listLeases" -> reply(WRITE_MS + table.size() / 20, table.values().stream().map(Lease::copy).toList());
        case "getLease" -> reply(WRITE_MS, table.get((String) args[0]).copy());
        case "takeLease" -> reply(WRITE_MS, take((Lease) args[0]));
        default -> throw new UnsupportedOperationException(method.getName());
      };
    }

    private Object reply(long afterMs, Object value) {
      time.sleep(afterMs);
      return value;
    }

    /** A lease counts as held from this write, although KCL starts on none until its whole pass is over. */
    private boolean take(Lease seen) {
      String key = seen.leaseKey();
      Lease row = table.get(key);
      if (!isAlive || !row.leaseCounter().equals(seen.leaseCounter())) return false;
      robbedAt.put(row.leaseOwner() + key, time.now);
      for (Lease lease : List.of(row, seen)) {
        lease.leaseCounter(lease.leaseCounter() + 1);
        lease.leaseOwner(id);
      }
      Long dropped = droppedAt.remove(key);
      gaps.add(dropped == null ? 0 : (time.now - dropped) / 1000.0);
      held.add(key);
      moves++;
      lastMoveAt = time.now;
      return true;
    }
  }
}
