// The files in docs/production/deploy, and the metrics that they use.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Monitor, memory } from "leasekit";
import { scheduler } from "leasekit/scheduler";
import { root, scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";

const tools = join(root, "target/operations");
const promtool = join(tools, "usr/bin/promtool");
const kit = (name) => join(root, "docs/production/deploy", name);

test("promtool takes the metrics of two workers", async () => {
  const [keys, monitor] = [scheduler(memory(), "sync"), new Monitor()];
  const workers = [monitor, new Monitor()].map((it, index) => ({ monitor: it, labels: { fleet: `f"${index}` } }));
  let input;
  await keys.wake("a");
  await keys.runDue({ monitor }, () => {
    input = Monitor.prometheus(workers);
  });
  assert.match(input, /^leasekit_run_lateness_seconds_bucket\{fleet="f\\"0",le="\+Inf"\} 1$/m);
  assert.equal(execFileSync(promtool, ["check", "metrics"], { input, encoding: "utf8" }), "");
});

test("the alerts page for a dead fleet, and not for one broken key", () =>
  run(promtool, ["test", "rules", join(root, "tests/release/operations/alerts.test.yaml")]));

test("every query is sound, and names only metrics that exist", async () => {
  const { panels } = JSON.parse(readFileSync(kit("grafana.json"), "utf8"));
  const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll("$__rate_interval", "1m")));
  const rules = join(scratch(), "rules.yaml");
  const recorded = queries.map((expr, index) => ({ record: `query${index}`, expr }));
  writeFileSync(rules, JSON.stringify({ groups: [{ name: "grafana", rules: recorded }] }));
  await run(promtool, ["check", "rules", rules]);

  const known = new Monitor().metrics().map(({ name }) => name);
  const named = (queries.join() + readFileSync(kit("alerts.yaml"), "utf8")).match(/leasekit_\w+/g);
  assert.deepEqual(
    named.filter((name) => !known.includes(name)),
    [],
  );
});

test("the manifest fits the schema of Kubernetes", async () => {
  const output = await run(join(tools, "bin/kubernetes-validate"), ["--strict", kit("deployment.yaml")]);
  assert.match(output, /passed for resource deployment\/billing/);
});
