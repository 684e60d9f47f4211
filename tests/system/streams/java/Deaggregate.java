import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import software.amazon.kinesis.retrieval.AggregatorUtil;
import software.amazon.kinesis.retrieval.KinesisClientRecord;

/** KCL's de-aggregator. Arguments: a file of records in base64, their partition key, the shard's last hash key. */
public final class Deaggregate {
  public static void main(String[] args) throws IOException {
    var base64 = Base64.getEncoder();
    for (String line : Files.readAllLines(Path.of(args[0]))) {
      var data = ByteBuffer.wrap(Base64.getDecoder().decode(line));
      var whole = KinesisClientRecord.builder().sequenceNumber("1").partitionKey(args[1]).data(data).build();
      for (var part : new AggregatorUtil().deaggregate(List.of(whole), BigInteger.ZERO, new BigInteger(args[2]))) {
        byte[] bytes = new byte[part.data().remaining()];
        part.data().get(bytes);
        System.out.println("@ " + part.subSequenceNumber() + " " + base64.encodeToString(part.partitionKey().getBytes(UTF_8))
            + " " + part.explicitHashKey() + " " + base64.encodeToString(bytes));
      }
    }
  }
}
