import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.retry.RetryForever;

/** The real Curator, driven line by line like our own contenders: lock|elect|reentrant|semaphore SERVERS PATH. */
public class CuratorPeer {
    public static void main(String[] arguments) throws Exception {
        boolean locks = !arguments[0].equals("elect");
        String path = arguments[2];
        CuratorFramework client = CuratorFrameworkFactory.newClient(arguments[1], 60_000, 15_000, new RetryForever(100));
        client.start();
        InterProcessLock mutex = arguments[0].equals("reentrant")
            ? new InterProcessMutex(client, path)
            : new InterProcessSemaphoreMutex(client, path);
        InterProcessSemaphoreV2 semaphore = arguments[0].equals("semaphore") ? new InterProcessSemaphoreV2(client, path, 3) : null;
        Lease permit = null;
        LeaderLatch latch = null;
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "acquire" -> {
                    if (semaphore != null) {
                        permit = semaphore.acquire();
                    } else if (locks) {
                        mutex.acquire();
                    } else {
                        latch = new LeaderLatch(client, path, "peer");
                        latch.start();
                        latch.await();
                    }
                    System.out.println("acquired");
                }
                // Curator has no token. Ours is the czxid of the holder's node, which is the oldest in its folder.
                case "token" -> {
                    String folder = locks ? path + "/leases" : path;
                    long token = Long.MAX_VALUE;
                    for (String child : client.getChildren().forPath(folder)) {
                        var stat = client.checkExists().forPath(folder + "/" + child);
                        token = stat == null ? token : Math.min(token, stat.getCzxid());
                    }
                    System.out.println("token " + token);
                }
                case "add" -> System.out.println("sum " + (Long.parseLong(words[1]) + 1) + " " + (locks || latch.hasLeadership()));
                case "leader" -> System.out.println("leader " + new LeaderLatch(client, path).getLeader().getId());
                case "release" -> {
                    if (semaphore != null) {
                        permit.close();
                    } else if (locks) {
                        mutex.release();
                    } else {
                        latch.close();
                    }
                    System.out.println("released true");
                }
                default -> throw new IllegalArgumentException(line);
            }
        }
        System.exit(0);
    }
}
