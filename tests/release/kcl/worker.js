// The twin of java/common/Worker.java. Arguments: table, worker name, lease duration in ms.
import { setTimeout as sleep } from "node:timers/promises";
import { share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { clientFor } from "../../support/dynoxide.js";

const [table, worker, duration] = process.argv.slice(2);
const stop = new AbortController();
process.removeAllListeners("SIGTERM").on("SIGTERM", () => stop.abort());

/** Prints which owners each write to a lease expects. */
const tellWrites = (next) => (args) => {
  const {
    Key,
    ConditionExpression = "",
    ExpressionAttributeNames: names,
    ExpressionAttributeValues: values,
  } = args.input;
  const equalities = Array.from(ConditionExpression.matchAll(/(#\d+) = (:\d+)/g));
  const owners = equalities.filter(([, name]) => names[name].endsWith("Owner")).map(([, , value]) => values[value].S);
  if (ConditionExpression) console.log(`@ write ${Key.leaseKey.S} ${owners}`);
  return next(args);
};
const client = clientFor(process.env.AWS_ENDPOINT_URL_DYNAMODB);
client.middlewareStack.add(tellWrites, { step: "initialize" });

const store = dynamodb({ client, table });
const options = { worker, leaseDurationMs: Number(duration), signal: stop.signal, logger: console };
await share(store, options, async (hold) => {
  console.log(`@ start ${hold.key} ${hold.cursor}`);
  for (let record = (Number(hold.cursor) || 0) + 1; !hold.signal.aborted; record++) {
    await hold.checkpoint(String(record));
    console.log(`@ saved ${hold.key} ${record}`);
    await sleep(2_000, undefined, { signal: hold.signal }).catch(() => {});
  }
});
