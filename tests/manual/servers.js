// What the manual's examples expect to find around them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { startDynoxide } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { freePort, start } from "../support/processes.js";
import { until } from "../support/wait.js";
import { startPostgres, urlAt } from "../system/postgres/server.js";
import { Changes } from "../system/streams/changes.js";
import { startKinesis } from "../system/streams/streams.js";

/** An API that has `totals[account]` records, two to a page, and refuses other accounts. */
async function startPartner(t, totals) {
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://partner");
    const [total, after] = [totals[pathname.slice(1)], Number(searchParams.get("after"))];
    const records = [after + 1, after + 2].filter((number) => number <= total).map(String);
    const page = { records, cursor: records.at(-1), hasMore: after + 2 < total };
    response.writeHead(total ? 200 : 401).end(JSON.stringify(page));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export async function startServers() {
  const [database, kinesis] = await Promise.all([startPostgres(), startKinesis()]);
  const clicks = await kinesis.createStream(1, "clicks");
  await clicks.put([
    ["user-1", '{"page":"/home"}'],
    ["user-2", "no JSON"],
  ]);

  /** The environment of one example, whose stores are empty. */
  async function environment(t, totals = { acme: 5 }) {
    const [dynamo, changes] = await Promise.all([startDynoxide(), Changes.start(t, 1)]);
    t.after(dynamo.stop);
    await changes.produce(1);
    await database.query("DROP SCHEMA IF EXISTS leasekit, public CASCADE; CREATE SCHEMA public");
    return {
      ...dynamo.env,
      AWS_ENDPOINT_URL_KINESIS: kinesis.endpoint,
      AWS_ENDPOINT_URL_DYNAMODB_STREAMS: changes.endpoint,
      DATABASE_URL: urlAt(database.port),
      PARTNER: await startPartner(t, totals),
      PORT: await freePort(),
    };
  }

  /** Runs an example until it has printed what its comments say. One that runs on is stopped by SIGTERM. */
  async function checkPrints(t, { code }, file, args) {
    const promised = [...code.matchAll(/(?:\/\/|#) Prints: (.*)/g)].map(([, text]) => text);
    assert.ok(promised.length > 0, 'say what it prints, in a comment "Prints: …"');
    const program = start(file, args, { cwd: scratch(), env: await environment(t) });
    t.after(program.kill);
    const missing = () => promised.filter((text) => !program.output.includes(text));
    const describe = () => `${missing()} in:\n${program.output}`;
    await until(describe, () => missing().length === 0 || !program.running);
    if (RUNS_ON.test(code)) program.signal("SIGTERM");
    const ending = await program.closed;
    assert.deepEqual(missing(), [], program.output);
    const isKilled = ending.signal === "SIGTERM" && !code.includes("SIGTERM");
    // Python's package hands over, and then exits with 143.
    assert.ok(
      [0, 143].includes(ending.code) || isKilled,
      `it ended with ${ending.code ?? ending.signal}:\n${program.output}`,
    );
  }

  return { database, environment, checkPrints, stop: () => Promise.all([database.stop(), kinesis.stop()]) };
}

/** The others must end by themselves. */
const RUNS_ON = /SIGTERM|ctrl_c|consume\((?!memory)/;
