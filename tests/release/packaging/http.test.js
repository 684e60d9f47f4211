// The planner for wasi:http, under `wasmtime serve`.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { memory } from "../../node_modules/leasekit/dist/index.js";
import { claim, plan } from "../../node_modules/leasekit/dist/plan/node.js";
import { kclRows } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";

const wasmtime = (await run(join(root, "tests/support/wasmtime"), [])).trim();
const server = start(wasmtime, ["serve", "--addr", "127.0.0.1:0", join(root, "target/leasekit-http.wasm")]);
after(server.kill);
const url = await until("wasmtime to listen", () => {
  if (!server.running) throw new Error(server.output);
  return server.output.match(/http:\/\/127\S+/)?.[0];
});

async function post(body) {
  const isRaw = typeof body === "string" || body instanceof Uint8Array;
  const response = await fetch(url, { method: "POST", body: isRaw ? body : JSON.stringify(body) });
  return [response.status, await response.json()];
}

const items = kclRows("compat-steady.leases.json");
const base = { table: "leases", worker: "me", now: 1_800_000_000_000 };

test("it plans as the package does, from every form of a scan, and with a memo", async () => {
  const expected = plan({ ...base, rows: items });
  const pages = [{ Items: items.slice(0, 3), LastEvaluatedKey: items[2] }, { Items: items.slice(3) }];
  for (const rows of [items, { Items: items }, pages])
    assert.deepEqual(await post({ ...base, rows, memo: null }), [200, expected]);
  const saved = `\ufeff${JSON.stringify({ ...base, rows: items }, null, 2).replaceAll("\n", "\r\n")}`;
  assert.deepEqual(await post(saved), [200, expected]);

  const later = { ...base, rows: items, memo: expected.memo, now: base.now + 13_000, maxLeases: 2 };
  assert.deepEqual([await post(later), plan(later).takes[0].reason], [[200, plan(later)], "expired"]);
});

test("it reads its own clock, and a store takes its writes", async () => {
  const before = Date.now();
  const [, { takes }] = await post({ table: "t", worker: "me", keys: ["a"], rows: [] });
  const { token } = await claim(takes[0], memory());
  assert.ok(token >= before && token <= Date.now(), `the token ${token} is the time`);
});

test("a bad request is answered with the cause", async () => {
  const get = await fetch(url);
  assert.deepEqual([get.status, get.headers.get("allow")], [405, "POST"]);
  for (const [body, status, cause] of [
    ["", 400, /no JSON object/],
    ["[]", 400, /no JSON object/],
    [Buffer.from(JSON.stringify(base), "utf16le"), 400, /in UTF-8/],
    [base, 400, /rows is missing/],
    [{ ...base, rows: [], worker: "" }, 400, /worker id has 0 bytes/],
    [{ ...base, rows: [], wroker: "me" }, 400, /unknown field `wroker`/],
    [{ ...base, rows: [], maxLeases: "3" }, 400, /maxLeases/],
    [{ ...base, rows: [], now: "today" }, 400, /now must be/],
    [{ ...base, rows: [], memo: 7 }, 400, /memo must be/],
    [{ ...base, rows: { Items: [], LastEvaluatedKey: items[0] } }, 400, /incomplete/],
    [`{"table":"t","worker":"me","rows":${"[".repeat(100_000)}${"]".repeat(100_000)}}`, 400, /cannot be used/],
    [" ".repeat((32 << 20) + 1), 413, /larger than 32 MiB/],
  ]) {
    const [answered, { error }] = await post(body);
    assert.deepEqual([answered, cause.test(error)], [status, true], error);
  }
});
