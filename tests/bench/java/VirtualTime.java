import java.util.Comparator;
import java.util.PriorityQueue;
import java.util.concurrent.Semaphore;

/** Threads that take turns, so that KCL's blocking calls can spend time that does not pass. */
final class VirtualTime {
  interface Work {
    void run() throws Exception;
  }

  private record Sleeper(long until, long order, Semaphore bell) {}

  private final PriorityQueue<Sleeper> sleepers =
      new PriorityQueue<>(Comparator.comparingLong(Sleeper::until).thenComparingLong(Sleeper::order));
  private long order;
  long now;

  void spawn(Work work) {
    Semaphore bell = enqueue(0);
    Thread thread = new Thread(() -> {
      bell.acquireUninterruptibly();
      try {
        work.run();
      } catch (Exception error) {
        error.printStackTrace();
        System.exit(1);
      }
      wakeNext();
    });
    thread.setDaemon(true);
    thread.start();
  }

  void sleep(long ms) {
    Semaphore bell = enqueue(ms);
    wakeNext();
    bell.acquireUninterruptibly();
  }

  private Semaphore enqueue(long ms) {
    Sleeper sleeper = new Sleeper(now + ms, order++, new Semaphore(0));
    sleepers.add(sleeper);
    return sleeper.bell();
  }

  private void wakeNext() {
    Sleeper next = sleepers.remove();
    now = next.until();
    next.bell().release();
  }
}
