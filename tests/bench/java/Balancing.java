import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongFunction;

/** The cases of tests/sim/src/bench/cases.rs for KCL. Argument: the most leases to steal at a time. */
public final class Balancing {
  private static final int SEEDS = 11;
  private static int steals;

  public static void main(String[] args) throws Exception {
    steals = Integer.parseInt(args[0]);
    Map<String, LongFunction<Map<String, Double>>> cases = Map.of(
        "double", seed -> join(seed, 1000, 10, 10, 20_000),
        "together", seed -> join(seed, 1000, 10, 10, 0),
        "cold", seed -> join(seed, 1000, 0, 10, 20_000),
        "pair", seed -> join(seed, 100, 1, 1, 20_000),
        "dozen", seed -> join(seed, 64, 8, 4, 20_000),
        "crash", Balancing::crash,
        "restart", Balancing::rollingRestart);
    Map<String, List<Map<String, Double>>> runs = new LinkedHashMap<>();
    cases.forEach((name, run) -> {
      for (long seed = 0; seed < SEEDS; seed++) runs.computeIfAbsent(name, it -> new ArrayList<>()).add(run.apply(seed));
    });
    System.out.println(new ObjectMapper().writeValueAsString(runs));
  }

  private static Fleet settled(long seed, int leases, int workers) {
    Fleet fleet = new Fleet(seed, leases, steals);
    if (workers > 0) {
      fleet.startOver(workers, 20_000);
      fleet.settle();
      fleet.time.sleep(fleet.random.nextInt(20_000));
    }
    fleet.moves = fleet.heldTwiceMs = 0;
    fleet.gaps.clear();
    return fleet;
  }

  private static Map<String, Double> join(long seed, int leases, int workers, int joiners, long spreadMs) {
    Fleet fleet = settled(seed, leases, workers);
    fleet.startOver(joiners, spreadMs);
    long lastJoin = fleet.time.now;
    double seconds = (fleet.settle() - lastJoin) / 1000.0;
    fleet.end();
    int all = workers + joiners;
    double fewest = leases / all * joiners + Math.max(0, leases % all - workers);
    return Map.of("seconds", seconds, "moves", fleet.moves / fewest, "twice", fleet.heldTwiceMs / 1000.0);
  }

  private static Map<String, Double> crash(long seed) {
    Fleet fleet = settled(seed, 1000, 10);
    Fleet.Member victim = fleet.members.get(fleet.random.nextInt(10));
    double orphans = victim.held.size();
    long crashedAt = fleet.time.now;
    victim.stop();
    double seconds = (fleet.settle() - crashedAt) / 1000.0;
    fleet.end();
    return Map.of("seconds", seconds, "otherMoves", fleet.moves - orphans);
  }

  private static Map<String, Double> rollingRestart(long seed) {
    Fleet fleet = settled(seed, 1000, 10);
    for (int index = 0; index < 10; index++) {
      fleet.members.get(index).stop();
      fleet.time.sleep(2_000);
      fleet.startOver(1, 0);
      fleet.time.sleep(1_000 + fleet.random.nextInt(9_001));
    }
    fleet.settle();
    fleet.end();
    return Map.of("gap", fleet.gaps.stream().sorted().toList().get(fleet.gaps.size() * 99 / 100));
  }
}
