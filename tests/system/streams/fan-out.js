// Enhanced fan-out on top of polling, as Kinesis documents it: consumers, the five-second rule, and event frames.
import { EventEmitter, once } from "node:events";
import { crc32 } from "node:zlib";

const u32 = (number) => Buffer.from([24, 16, 8, 0].map((shift) => number >>> shift));
const checked = (bytes) => Buffer.concat([bytes, u32(crc32(bytes))]);

function frame(type, name, payload) {
  const header = ([name, value]) => [name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)];
  const names = { ":message-type": type, [`:${type}-type`]: name, ":content-type": "application/json" };
  const [headers, body] = [Buffer.from(Object.entries(names).flatMap(header)), Buffer.from(JSON.stringify(payload))];
  const prelude = checked(Buffer.concat([u32(16 + headers.length + body.length), u32(headers.length)]));
  return checked(Buffer.concat([prelude, headers, body]));
}

/** `poll` has GetShardIterator and GetRecords. With `stampsEvents` a record's time of arrival is that of its event. */
export function fanOut(poll, { subscriptionMs = 300_000, stampsEvents = false }) {
  const [consumers, subscriptions, writes] = [new Map(), new Map(), new EventEmitter().setMaxListeners(0)];
  const describe = (key) => {
    const createdAt = consumers.get(key);
    if (!createdAt) throw { __type: "ResourceNotFoundException", message: "Consumer not found." };
    const [stream, ConsumerName] = key.split("/");
    const ConsumerARN = `arn:aws:kinesis:us-east-1:000000000000:stream/${stream}/consumer/${ConsumerName}:1`;
    return { ConsumerARN, ConsumerName, ConsumerStatus: Date.now() > createdAt + 300 ? "ACTIVE" : "CREATING" };
  };
  const keyOf = ({ ConsumerARN, StreamName, ConsumerName }) =>
    ConsumerARN?.replace(/.*stream\/(.*)\/consumer\/(.*):\d+/, "$1/$2") ?? `${StreamName}/${ConsumerName}`;
  let written = 0;

  async function push(subscription, ShardIterator, response) {
    const isOpen = () => !subscription.isOver && Date.now() < subscription.beganAt + subscriptionMs;
    for (let spokeAt = 0; isOpen(); ) {
      const seen = written;
      const { NextShardIterator, ...event } = await poll.GetRecords({ ShardIterator, Limit: 2000 }, {}, 0);
      ShardIterator = NextShardIterator;
      if (event.Records.length > 0 || !ShardIterator || Date.now() >= spokeAt + 5000) {
        spokeAt = Date.now();
        const now = (performance.timeOrigin + performance.now()) / 1000;
        for (const record of stampsEvents ? event.Records : []) record.ApproximateArrivalTimestamp = now;
        // The continuation is opaque to a client, and here it is the iterator in digits.
        event.ContinuationSequenceNumber =
          ShardIterator && `1${[...Buffer.from(ShardIterator)].map((byte) => byte + 100).join("")}`;
        await new Promise((resolve) => response.write(frame("event", "SubscribeToShardEvent", event), resolve));
      }
      if (!ShardIterator) return;
      if (seen === written && event.MillisBehindLatest === 0) {
        await once(writes, "write", { signal: AbortSignal.timeout(1000) }).catch(() => {});
      }
    }
    if (subscription.isTakenOver) response.write(frame("exception", "ResourceInUseException", { message: "Taken." }));
  }

  return {
    wrote() {
      written++;
      writes.emit("write");
    },
    operations: {
      DescribeStreamConsumer: (input) => ({ ConsumerDescription: describe(keyOf(input)) }),
      RegisterStreamConsumer(input) {
        if (consumers.has(keyOf(input))) throw { __type: "ResourceInUseException", message: "It exists." };
        consumers.set(keyOf(input), Date.now());
        return { Consumer: describe(keyOf(input)) };
      },
    },
    async subscribe({ ShardId, StartingPosition: { Type, SequenceNumber, Timestamp }, ...input }, response) {
      const key = keyOf(input);
      const former = subscriptions.get(key + ShardId);
      if (describe(key).ConsumerStatus !== "ACTIVE" || Date.now() < former?.beganAt + 5000) {
        throw { __type: "ResourceInUseException", message: "Another active subscription exists." };
      }
      const subscription = { beganAt: Date.now() };
      subscriptions.set(key + ShardId, subscription);
      Object.assign(former ?? {}, { isOver: true, isTakenOver: true });
      response.on("close", () => Object.assign(subscription, { isOver: true }));

      const seek = { StreamName: key.split("/")[0], ShardId, ShardIteratorType: Type, Timestamp };
      const iterator =
        SequenceNumber?.length > 129
          ? String.fromCharCode(
              ...SequenceNumber.slice(1)
                .match(/.../g)
                .map((digits) => digits - 100),
            )
          : (await poll.GetShardIterator({ ...seek, StartingSequenceNumber: SequenceNumber })).ShardIterator;
      response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
      response.write(frame("event", "initial-response", {}));
      await push(subscription, iterator, response).catch(({ __type = "InternalFailureException", message }) =>
        response.write(frame("exception", __type, { message })),
      );
      response.end();
    },
  };
}
