import static java.nio.charset.StandardCharsets.UTF_8;
import static software.amazon.awssdk.core.client.config.SdkAdvancedAsyncClientOption.FUTURE_COMPLETION_EXECUTOR;

import java.net.URI;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.core.async.AsyncRequestBody;
import software.amazon.awssdk.http.SdkHttpFullResponse;
import software.amazon.awssdk.http.async.AsyncExecuteRequest;
import software.amazon.awssdk.http.async.SdkAsyncHttpClient;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.kinesis.leases.LeaseRefresher;
import software.amazon.kinesis.leases.dynamodb.DynamoDBLeaseSerializer;

/** KCL's refresher and the SDK, with responses from memory in place of a network. It all runs on the calling thread. */
final class CannedScan implements SdkAsyncHttpClient {
  private static final int PAGE_ROWS = 2_500;
  private final Queue<byte[]> pages = new ArrayDeque<>();
  final LeaseRefresher refresher;

  CannedScan() {
    var client = DynamoDbAsyncClient.builder()
        .httpClient(this)
        .asyncConfiguration(it -> it.advancedOption(FUTURE_COMPLETION_EXECUTOR, (Executor) Runnable::run))
        .endpointOverride(URI.create("http://127.0.0.1:1"))
        .region(Region.US_EAST_1)
        .credentialsProvider(StaticCredentialsProvider.create(AwsBasicCredentials.create("fake", "fake")))
        .build();
    refresher = Setup.configs(client, "leases", "me", 1, () -> null)
        .leaseManagementConfig()
        .leaseManagementFactory(new DynamoDBLeaseSerializer(), false)
        .createLeaseRefresher();
  }

  /** Makes the next scan return these rows. */
  void prepare(List<String> rows) {
    for (int first = 0; first < rows.size(); first += PAGE_ROWS) {
      int end = Math.min(first + PAGE_ROWS, rows.size());
      String next = end < rows.size() ? ",\"LastEvaluatedKey\":{\"leaseKey\":{\"S\":\"" + end + "\"}}" : "";
      pages.add(("{\"Items\":[" + String.join(",", rows.subList(first, end)) + "]" + next + "}").getBytes(UTF_8));
    }
  }

  @Override
  public CompletableFuture<Void> execute(AsyncExecuteRequest request) {
    request.responseHandler().onHeaders(SdkHttpFullResponse.builder().statusCode(200).build());
    request.responseHandler().onStream(AsyncRequestBody.fromBytesUnsafe(pages.remove()));
    return CompletableFuture.completedFuture(null);
  }

  @Override
  public void close() {}
}
