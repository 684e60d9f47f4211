import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.concurrent.Callable;
import software.amazon.kinesis.leases.Lease;
import software.amazon.kinesis.leases.LeaseRefresher;
import software.amazon.kinesis.leases.dynamodb.DynamoDBLeaseTaker;
import software.amazon.kinesis.metrics.NullMetricsFactory;

/** KCL's real taker, on a table and a clock of the caller's. */
final class Takers {
  static final long DURATION_MS = 10_000;
  /** KCL reads time 0 as "never". */
  private static final long EPOCH_MS = 1_000_000;

  static DynamoDBLeaseTaker create(String worker, InvocationHandler table) {
    var refresher = Proxy.newProxyInstance(Takers.class.getClassLoader(), new Class<?>[] {LeaseRefresher.class}, table);
    return new DynamoDBLeaseTaker((LeaseRefresher) refresher, worker, DURATION_MS, new NullMetricsFactory());
  }

  @SuppressWarnings("unchecked")
  static Map<String, Lease> take(DynamoDBLeaseTaker taker, Callable<Long> millis) throws ReflectiveOperationException {
    // The form that takes a clock is not public.
    Method takeLeases = DynamoDBLeaseTaker.class.getDeclaredMethod("takeLeases", Callable.class);
    takeLeases.setAccessible(true);
    return (Map<String, Lease>) takeLeases.invoke(taker, (Callable<Long>) () -> (EPOCH_MS + millis.call()) * 1_000_000);
  }

  static double median(java.util.List<Double> values) {
    return values.stream().sorted().toList().get(values.size() / 2);
  }
}
