// The example of three HTTP servers, from the packed tarball, steered by the command.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { command, root, scratch } from "../../support/paths.js";
import { fakeAws, run, start } from "../../support/processes.js";
import { installedProject } from "../../support/tarball.js";
import { until } from "../../support/wait.js";

const TENANTS = Array.from({ length: 300 }, (_, n) => `tenant-${n}`);

test("no request is served by two, while one server is drained, one is killed and a tenant is paused", async (t) => {
  const [program, cwd] = [join(await installedProject(), "server.mjs"), scratch()];
  copyFileSync(join(root, "js/examples/forwarding-server/server.mjs"), program);
  const leasekit = async (...words) => JSON.parse(await run(command, [...words, "--json", "--quiet"], { cwd }));
  const env = { ...fakeAws(), LEASE_DURATION_MS: "5000" };
  const servers = ["web-1", "web-2", "web-3"].map((name) => start(process.execPath, [program, name], { cwd, env }));
  t.after(() => Promise.all(servers.map((server) => server.kill())));
  const urls = await Promise.all(servers.map((it) => until("a server", () => it.output.match(/http:\S+/)?.[0])));

  const answers = [];
  let [sent, isSending] = [0, true];
  async function ask(key, url = urls[sent % urls.length]) {
    const response = await fetch(`${url}/${key}`, { headers: { "x-request-id": String(++sent) } }).catch(() => {});
    const body = await response?.text().catch(() => {});
    const answer = response?.ok && body ? JSON.parse(body) : undefined;
    if (answer) answers.push(answer);
    return answer ?? response?.status;
  }
  const traffic = Array.from({ length: 4 }, async () => {
    while (isSending) await ask(TENANTS[(sent * 7) % TENANTS.length]);
  });
  t.after(() => {
    isSending = false;
  });
  /** Until every tenant has answered through `url`. Returns the workers that served them. */
  async function servedThrough(url, keys = TENANTS) {
    const workers = new Set();
    for (const key of keys) workers.add(await until(`an answer for ${key}`, async () => (await ask(key, url))?.worker));
    return [...workers].sort();
  }

  await until("a healthy server", async () => (await fetch(`${urls[0]}/healthz`)).ok);
  await until("even loads", async () => {
    const { workers } = await leasekit("status");
    return workers.length === 3 && workers.every(({ load }) => Math.abs(load - 298) < 30);
  });
  assert.deepEqual(await servedThrough(urls[0]), ["web-1", "web-2", "web-3"]);

  assert.ok((await leasekit("drain", "web-1", "--execute")).complete);
  assert.deepEqual(await servedThrough(urls[0]), ["web-2", "web-3"]);
  assert.ok((await fetch(`${urls[0]}/healthz`)).ok);

  await servers[1].kill();
  assert.ok((await leasekit("pause", "tenant-7", "--execute")).complete);
  assert.deepEqual(await servedThrough(urls[0], TENANTS.toSpliced(7, 1)), ["web-3"]);
  assert.equal(await ask("tenant-7", urls[2]), 503);
  assert.deepEqual(await leasekit("holder", "tenant-7"), { key: "tenant-7", holder: null, address: null });

  await leasekit("resume", "tenant-7", "--execute");
  await servedThrough(urls[0], ["tenant-7"]);
  assert.equal((await leasekit("holder", "tenant-7")).address, urls[2]);
  isSending = false;
  await Promise.all(traffic);
  await Promise.all(servers.map((server) => server.stop().then(() => server.closed)));

  const served = servers.flatMap(({ output }) => output.match(/^\{.*\}$/gm).map((line) => JSON.parse(line)));
  assert.equal(new Set(served.map(({ id }) => id)).size, served.length, "each request was served once at most");
  for (const key of TENANTS) {
    const counted = answers.filter((answer) => answer.key === key).sort((a, b) => a.count - b.count);
    const follows = (it, at) =>
      at === 0 || (it.count > counted[at - 1].count && BigInt(it.token) >= BigInt(counted[at - 1].token));
    assert.ok(counted.every(follows), `two holders counted ${key} at once: ${JSON.stringify(counted)}`);
  }
  t.diagnostic(`${answers.length} of ${sent} requests were answered`);
});
