import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.leases.LeaseRefresher;
import software.amazon.kinesis.leases.dynamodb.DynamoDBLeaseTaker;
import software.amazon.kinesis.metrics.NullMetricsFactory;

/**
 * Replays the output of kcl-histories on KCL's taker, and fails at the first difference.
 *
 * <p>KCL shuffles without a seed. Every take fails here, so a pass can be repeated: each repeat must try as many
 * leases as leasekit did, and together they must try exactly one of leasekit's pools.
 */
public final class Differential {
  /** A pool of 40 is covered in about 170 repeats; missing a key in this many has a chance below 1e-50. */
  private static final int MOST_REPEATS = 5_000;
  private static final int LEAST_REPEATS = 3;

  private final List<Lease> table = new ArrayList<>();
  private final Set<String> tried = new HashSet<>();
  private final Map<String, Integer> tally = new TreeMap<>();
  private final Method takeLeases = DynamoDBLeaseTaker.class.getDeclaredMethod("takeLeases", Callable.class);
  private final LeaseRefresher refresher = (LeaseRefresher) Proxy.newProxyInstance(
      getClass().getClassLoader(), new Class<?>[] {LeaseRefresher.class}, (proxy, method, args) -> answer(method, args));
  private DynamoDBLeaseTaker taker;
  private String history;

  private Differential() throws NoSuchMethodException {
    // The form that takes a clock is not public.
    takeLeases.setAccessible(true);
  }

  public static void main(String[] args) throws Exception {
    Differential run = new Differential();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) run.read(line);
    run.tally.forEach((name, count) -> System.out.println(name + " " + count));
  }

  private Object answer(Method method, Object[] args) {
    return switch (method.getName()) {
      case "listLeases" -> table.stream().map(Lease::copy).toList();
      case "getLease" -> table.stream().filter(lease -> lease.leaseKey().equals(args[0])).findAny().orElseThrow().copy();
      case "takeLease" -> {
        tried.add(((Lease) args[0]).leaseKey());
        yield false;
      }
      default -> throw new UnsupportedOperationException(method.getName());
    };
  }

  private void read(String line) throws Exception {
    String[] words = Arrays.stream(line.split(" ")).map(word -> word.equals("-") ? null : word).toArray(String[]::new);
    switch (words[0]) {
      case "history" -> {
        history = line;
        taker = new DynamoDBLeaseTaker(refresher, "me", Long.parseLong(words[2]), new NullMetricsFactory())
            .withMaxLeasesForWorker(Integer.parseInt(words[3]))
            .withMaxLeasesToStealAtOneTime(Integer.parseInt(words[4]))
            .withVeryOldLeaseDurationNanosMultiplier(Integer.parseInt(words[5]));
        tally.merge("histories", 1, Integer::sum);
      }
      case "row" -> {
        Lease lease = lease(words[1], words[3], words[4], words[5]);
        lease.leaseCounter(Long.valueOf(words[2]));
        table.add(lease);
      }
      case "pass" -> pass(line, words);
      case "lease" -> {
        String verdict = Release.judge(lease("s", words[1], words[2], words[3]), words);
        require(words[9].startsWith(verdict), line, "says " + verdict);
        tally.merge("predicates", 1, Integer::sum);
      }
      default -> throw new IllegalArgumentException(line);
    }
  }

  private static Lease lease(String key, String owner, String checkpointOwner, String checkpoint) {
    Lease lease = new Lease();
    lease.leaseKey(key);
    lease.leaseOwner(owner);
    lease.checkpoint(Rows.position(checkpoint));
    Release.setCheckpointOwner(lease, checkpointOwner);
    return lease;
  }

  private void pass(String line, String[] words) throws Exception {
    long now = MILLISECONDS.toNanos(Long.parseLong(words[1]));
    int count = Integer.parseInt(words[3]);
    List<Set<String>> pools = Arrays.stream(words).skip(4).map(pool -> Set.of(pool.split(","))).toList();
    Set<String> candidates = new HashSet<>();
    for (int repeat = 0; repeat < LEAST_REPEATS || (count > 0 && !pools.contains(candidates)); repeat++) {
      require(repeat < MOST_REPEATS, line, "chooses among " + candidates);
      tried.clear();
      takeLeases.invoke(taker, (Callable<Long>) () -> now);
      require(tried.size() == count, line, "takes " + tried);
      candidates.addAll(tried);
    }
    tally.merge(words[2], 1, Integer::sum);
    table.clear();
  }

  private void require(boolean holds, String line, String kcl) {
    if (!holds) throw new AssertionError("in \"" + history + "\" leasekit has \"" + line + "\", but KCL " + kcl);
  }
}
