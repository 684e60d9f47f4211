// The dashboard in Chromium, against a live fleet. LEASEKIT_SCREENSHOTS names a folder for pictures of it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { get } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { lock } from "leasekit";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { chromium } from "playwright-core";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { command, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { startRelay } from "../../support/relay.js";
import { until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";

const executablePath = execFileSync("which", [process.env.LEASEKIT_CHROMIUM ?? "chromium"], {
  encoding: "utf8",
}).trim();
const [server, browser] = [await startPostgres(), await chromium.launch({ executablePath })];
after(() => Promise.all([server.stop(), browser.close()]));
const AWKWARD = '<img src=x onerror="document.title=1">&key=b#\u202eé';

async function open(t, store, options) {
  const dashboard = start(command, ["dashboard", "--store", store, "--listen", "127.0.0.1:0"], options);
  t.after(dashboard.kill);
  const [url] = await until(
    () => dashboard.output,
    () => dashboard.output.match(/http:\S+/),
  );
  const [page, faults] = [await browser.newPage({ viewport: { width: 1120, height: 760 } }), []];
  t.after(() => page.close());
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  const shows = (id, text) => page.locator(`#${id}`, { hasText: text }).waitFor();
  const picture = (name) =>
    process.env.LEASEKIT_SCREENSHOTS &&
    page.screenshot({ path: join(process.env.LEASEKIT_SCREENSHOTS, `${name}.png`), fullPage: true });
  return { dashboard, url, page, faults, shows, picture };
}

test("it follows a fleet from nothing through a join, a kill and an outage, and keys stay text", async (t) => {
  const [schema, relay] = [newSchema(), await startRelay(server.port)];
  t.after(relay.stop);
  const at = (port) => `${urlAt(port)}?scope=billing&leasekit_schema=${schema}`;
  const { dashboard, page, faults, shows, picture } = await open(t, at(relay.port));
  await shows("empty", "Nothing is here yet");
  await picture("empty");

  const keys = ["revoked", AWKWARD, ...Array.from({ length: 23 }, (_, index) => `tenant-${index}`)];
  const script =
    '[ "$LEASEKIT_KEY" = revoked ] && exit 7; while echo checkpoint "<b>secret-$((n += 1))" >&3; do sleep 2; done';
  const work = (name) => {
    const flags = ["--store", at(server.port), "--worker", name, "--keys", keys.join(), "--lease-duration", "5s"];
    const worker = start(command, ["run", ...flags, "--", "sh", "-c", script]);
    t.after(worker.kill);
    return worker;
  };
  const holds = (name, count) =>
    page.locator("#workers tr", { hasText: name }).locator("td:nth-child(3)", { hasText: count }).waitFor();
  const first = work("web-1");
  await holds("web-1", /^2[45]$/);
  work("web-2");
  await holds("web-2", /^1[23]$/);
  work("web-3");
  await holds("web-3", /^[89]$/);

  const store = postgres({ pool: server.pool(t), schema, scope: "billing" });
  const turn = await lock(store, "nightly-report", { worker: "cron-1" }).acquire();
  const mail = scheduler(store, "mail");
  await mail.wake(["acme", "globex"]);
  await Promise.all([shows("locks", "nightly-report"), shows("schedulers", "mail")]);
  await first.kill();
  await holds("web-2", /^1[23]$/);
  await shows("findings", "kept failing");

  await page.locator("#findings button", { hasText: "revoked" }).first().click();
  await shows("why", "exit status 7");
  await picture("laptop");
  await page.keyboard.press("Escape");
  await page.keyboard.press("/");
  await page.keyboard.press("Control+A");
  await page.keyboard.insertText(AWKWARD);
  await page.keyboard.press("Enter");
  await shows("why", "<img src=x");
  await shows("why", ": running");
  assert.doesNotMatch(
    (await page.content()) + (await page.evaluate(() => fetch("board").then((it) => it.text()))),
    /secret/,
  );
  await page.getByRole("button", { name: "Show it" }).press("Enter");
  await shows("why", "<b>secret-");
  assert.deepEqual([await page.title(), await page.locator("main img, main b").count()], ["leasekit", 0]);

  await page.setViewportSize({ width: 375, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  await picture("phone");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await page.selectOption("#place", "mail");
  await page.fill("#key", "acme");
  await page.keyboard.press("Enter");
  await shows("why", "acme: due");

  await turn.release();
  relay.cut();
  await shows("fault", "No fresh reading");
  await picture("away");
  await shows("fault", "The store cannot be read");
  relay.mend();
  await page.locator("#fault").waitFor({ state: "hidden" });
  assert.deepEqual(await dashboard.stop(), { code: 0, signal: null });
  await shows("fault", "The dashboard does not answer");
  assert.deepEqual(faults, []);
});

test("a scheduler that cannot be read is not called well", async (t) => {
  const schema = newSchema();
  await scheduler(postgres({ pool: server.pool(t), schema }), "mail").wake("a");
  await lock(postgres({ pool: server.pool(t), schema }), "any").run(() => {});
  const { shows } = await open(t, `${urlAt(server.port)}?leasekit_schema=${schema}&scope=leases`);
  await shows("schedulers", "mail");
  await server.query(`CREATE OR REPLACE FUNCTION ${schema}.leases_scheduler_list(request jsonb) RETURNS text
    LANGUAGE plpgsql AS 'BEGIN RAISE ''broken''; END'`);
  await shows("fault", "The figures of mail are old or missing");
});

test("it finds schedulers on SQLite and DynamoDB, and refuses writes and other host names", async (t) => {
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  for (const store of [`sqlite:${join(scratch(), "leases.db")}`, `dynamodb://${tableName()}`]) {
    await run(command, ["wake", "mail", "a", "--store", store], { env: dynamo.env });
    const { url, shows } = await open(t, store, { env: dynamo.env });
    await shows("schedulers", "mail");
    const status = (host) => new Promise((resolve) => get(url, { headers: { host } }, (it) => resolve(it.statusCode)));
    const hosts = ["localhost:1", "[::1]", "127.0.0.1.example", "localhost.example:80"];
    assert.deepEqual(await Promise.all(hosts.map(status)), [200, 200, 403, 403]);
    assert.equal((await fetch(url, { method: "POST" })).status, 405);
  }
});
