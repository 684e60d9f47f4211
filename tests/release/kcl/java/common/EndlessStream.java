import static java.util.concurrent.CompletableFuture.completedFuture;

import java.math.BigInteger;
import java.time.Instant;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import software.amazon.awssdk.core.SdkBytes;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.awssdk.services.kinesis.KinesisServiceClientConfiguration;
import software.amazon.awssdk.services.kinesis.model.GetRecordsRequest;
import software.amazon.awssdk.services.kinesis.model.GetRecordsResponse;
import software.amazon.awssdk.services.kinesis.model.GetShardIteratorRequest;
import software.amazon.awssdk.services.kinesis.model.GetShardIteratorResponse;
import software.amazon.awssdk.services.kinesis.model.ListShardsRequest;
import software.amazon.awssdk.services.kinesis.model.ListShardsResponse;
import software.amazon.awssdk.services.kinesis.model.Record;
import software.amazon.awssdk.services.kinesis.model.Shard;

/** A stream whose shards each hold the records 1, 2, 3 and so on. An iterator is the next record's number. */
final class EndlessStream implements KinesisAsyncClient {
  private final int shards;

  EndlessStream(int shards) {
    this.shards = shards;
  }

  private BigInteger firstHashKey(int shard) {
    return BigInteger.ONE.shiftLeft(128).multiply(BigInteger.valueOf(shard)).divide(BigInteger.valueOf(shards));
  }

  private Shard shard(int index) {
    String start = firstHashKey(index).toString();
    String end = firstHashKey(index + 1).subtract(BigInteger.ONE).toString();
    return Shard.builder()
        .shardId(String.format("shardId-%012d", index))
        .hashKeyRange(range -> range.startingHashKey(start).endingHashKey(end))
        .sequenceNumberRange(range -> range.startingSequenceNumber("1"))
        .build();
  }

  @Override
  public CompletableFuture<ListShardsResponse> listShards(ListShardsRequest request) {
    var all = IntStream.range(0, shards).mapToObj(this::shard).toList();
    return completedFuture(ListShardsResponse.builder().shards(all).build());
  }

  @Override
  public CompletableFuture<GetShardIteratorResponse> getShardIterator(GetShardIteratorRequest request) {
    BigInteger next = switch (request.shardIteratorType()) {
      case AT_SEQUENCE_NUMBER -> new BigInteger(request.startingSequenceNumber());
      case AFTER_SEQUENCE_NUMBER -> new BigInteger(request.startingSequenceNumber()).add(BigInteger.ONE);
      default -> BigInteger.ONE;
    };
    return completedFuture(GetShardIteratorResponse.builder().shardIterator(next.toString()).build());
  }

  @Override
  public CompletableFuture<GetRecordsResponse> getRecords(GetRecordsRequest request) {
    Record record = Record.builder()
        .sequenceNumber(request.shardIterator())
        .partitionKey("key")
        .data(SdkBytes.fromByteArray(new byte[1024]))
        .approximateArrivalTimestamp(Instant.now())
        .build();
    String next = new BigInteger(request.shardIterator()).add(BigInteger.ONE).toString();
    return completedFuture(
        GetRecordsResponse.builder().records(record).nextShardIterator(next).millisBehindLatest(0L).build());
  }

  @Override
  public KinesisServiceClientConfiguration serviceClientConfiguration() {
    return KinesisServiceClientConfiguration.builder().region(Region.US_EAST_1).build();
  }

  @Override
  public String serviceName() {
    return SERVICE_NAME;
  }

  @Override
  public void close() {}
}
