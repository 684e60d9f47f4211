// Fetching the board every two seconds, and showing it.
import { chart, colourOf } from "./chart.mjs";
import { byId, element, fill, keyButton, number, relative, span, table, text } from "./dom.mjs";

/**
 * @template T
 * @typedef {{ first: T[], count: number }} Excerpt
 */
/**
 * @typedef {{ severity: string, message: string, remedy: string, keys: string[], scheduler?: string }} Finding
 * @typedef {{ id: string, held: number, load: number, capacity: number, expired: number, live: boolean | null,
 *   draining: boolean, leaving: boolean }} Worker
 * @typedef {{ name: string, state: string, holder: string | null }} Lock
 * @typedef {{ readAtMs: number, keys: number, states: Record<string, number>, failing: number,
 *   workers: Excerpt<Worker>, locks: Excerpt<Lock>, findings: Excerpt<Finding> }} Fleet
 * @typedef {{ count: number, keys: { key: string, atMs: number }[] }} Group
 * @typedef {{ timeMs: number, due: Group, running: Group, retrying: Group, failed: Group, paused: Group,
 *   findings: Finding[] }} Backlog
 * @typedef {{ fault: string | null, fleet: Fleet | null, history: import("./chart.mjs").Sample[],
 *   schedulers: Record<string, { status: Backlog | null, fault: string | null }>, schedulersFault: string | null }} Board
 */

const EVERY_MS = 2000;
const SEVERITIES = ["error", "warning", "note"];
const MOST_KEYS = 8;
const LEAST_STALE_MS = 10_000;
/** When the store was last read, and how long after the reading before. */
let reading = { atMs: 0, gapMs: 0 };

/**
 * @param {number} count
 * @param {string} tone Its colour, unless it is 0.
 */
const toned = (count, tone) => element(`span.${count > 0 ? tone : ""}`, number(count));

/** @param {Excerpt<unknown>} excerpt */
const more = ({ first, count }) =>
  count > first.length && element("p.note", `And ${number(count - first.length)} more.`);

/** @param {Fleet} fleet */
function totals({ keys, states, failing, workers }) {
  const count = (/** @type {string[]} */ ...names) => names.reduce((sum, name) => sum + (states[name] ?? 0), 0);
  /** @type {[string, number, string][]} */
  const all = [
    ["Workers", workers.count - workers.first.filter(isDead).length, ""],
    ["Keys", keys, ""],
    ["Held", count("held", "handoff"), ""],
    ["No holder", count("unowned", "expired"), "warning"],
    ["Failing", failing, "error"],
  ];
  for (const [name, state] of Object.entries({ Blocked: "blocked", Paused: "paused", Finished: "finished" })) {
    if (count(state) > 0) all.push([name, count(state), ""]);
  }
  return all.map(([name, count, tone]) => element("div", element("dt", name), element("dd", toned(count, tone))));
}

/** @param {Worker} worker */
const isDead = (worker) => worker.live === false || (worker.held === 0 && worker.expired > 0);

/** @param {Excerpt<Worker>} workers */
function workerTable(workers) {
  const level = (/** @type {Worker} */ worker) => worker.load / worker.capacity;
  const busiest = Math.max(...workers.first.map(level), Number.MIN_VALUE);
  const rows = workers.first.map((worker) => {
    const bar = element("div.bar");
    Object.assign(bar.style, { width: `${(100 * level(worker)) / busiest}%`, background: colourOf(worker.id) });
    const idle = (worker.draining && "draining") || (worker.leaving && "stopping");
    const state = isDead(worker)
      ? element("span.error", "dead")
      : element(`span.${idle ? "warning" : "good"}`, idle || "working");
    return [text(worker.id), state, number(worker.held), number(worker.load), bar];
  });
  return [
    element("h2", "Workers"),
    table(["Worker", "State", "Keys", "Load", "Load for its capacity"], rows),
    more(workers),
  ];
}

/** @param {Board} board */
function schedulerTable({ schedulers, schedulersFault }) {
  const rows = Object.entries(schedulers).flatMap(([name, { status }]) => {
    if (!status) return [];
    const { due, running, retrying, failed, paused, timeMs } = status;
    const oldest = due.keys[0] ? span(Math.max(0, timeMs - due.keys[0].atMs)) : "–";
    const troubled = [toned(retrying.count, "warning"), toned(failed.count, "error"), number(paused.count)];
    return [[text(name), number(due.count), oldest, number(running.count), ...troubled]];
  });
  const faults = Object.entries(schedulers).flatMap(([name, { fault }]) => (fault ? [`${name}: ${fault}`] : []));
  return [
    element("h2", "Schedulers"),
    rows.length > 0 && table(["Name", "Due", "Oldest", "Running", "Retrying", "Given up", "Paused"], rows),
    ...faults.map((fault) => element("p.error", fault)),
    schedulersFault && element("p.note", `They cannot be listed, so name them with --scheduler: ${schedulersFault}`),
  ];
}

/** @param {Excerpt<Lock>} locks */
function lockTable(locks) {
  const rows = locks.first.map(({ name, state, holder }) => [
    text(name),
    element(`span.${state === "expired" ? "error" : ""}`, state),
    holder ? text(holder) : "–",
  ]);
  return [element("h2", "Locks and elections"), table(["Name", "State", "Holder"], rows), more(locks)];
}

/** @param {Finding} finding */
function findingItem({ severity, message, remedy, keys, scheduler = "" }) {
  const title = element("p", element(`strong.${severity}`, `${severity} `), scheduler && `In ${scheduler}: `, message);
  const named = keys.filter((key) => scheduler || !key.startsWith("lock:")).slice(0, MOST_KEYS);
  const buttons = element("p.keys", ...named.map((key) => keyButton(key, scheduler)));
  return element("div.finding", title, element("p.note", remedy), buttons);
}

/** @param {Board} board */
function findingsOf({ fleet, schedulers }) {
  const ofSchedulers = Object.entries(schedulers).flatMap(
    ([scheduler, { status }]) => status?.findings.map((finding) => ({ ...finding, scheduler })) ?? [],
  );
  const rank = (/** @type {Finding} */ finding) => SEVERITIES.indexOf(finding.severity);
  return [...(fleet?.findings.first ?? []), ...ofSchedulers].sort((one, other) => rank(one) - rank(other));
}

/**
 * @param {string} words
 * @param {string} tone
 */
const showVerdict = (words, tone) => fill("verdict", [element(`span.${tone}`, `● ${words}`)]);

/**
 * @param {string} title
 * @param {string} cause
 */
function showFault(title, cause) {
  showVerdict(title, "error");
  fill("fault", [element("strong", `${title}. `), cause]);
  byId("data").classList.add("stale");
}

/** @param {Board} board */
function showPlaces({ fleet, schedulers }) {
  const select = /** @type {HTMLSelectElement} */ (byId("place"));
  const names = [...(fleet?.keys === 0 ? [] : [""]), ...Object.keys(schedulers)];
  select.hidden = Object.keys(schedulers).length === 0;
  if (names.join() === [...select.options].map(({ value }) => value).join()) return;
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name || "Shared keys", name, false, name === chosen)));
}

/**
 * A silent store takes over a minute to fail a scan, so the readings' own pace tells sooner.
 * @param {Fleet} fleet
 * @param {number} now
 */
function isOverdue({ readAtMs }, now) {
  if (readAtMs !== reading.atMs) reading = { atMs: readAtMs, gapMs: reading.atMs && readAtMs - reading.atMs };
  return now - readAtMs > Math.max(LEAST_STALE_MS, 3 * reading.gapMs);
}

/** @param {{ timeMs: number, board: Board }} answer */
function show({ timeMs, board }) {
  const [{ fault, fleet, history }, findings] = [board, findingsOf(board)];
  const [hasKeys, hasSchedulers] = [
    Boolean(fleet?.keys || fleet?.workers.count),
    Object.keys(board.schedulers).length > 0,
  ];
  const isEmpty = Boolean(fleet && !fault && !hasKeys && !hasSchedulers && fleet.locks.count === 0);
  const isStale = fleet && (isOverdue(fleet, timeMs) || fault);
  byId("empty").hidden = !isEmpty;
  fill("totals", Boolean(fleet && hasKeys) && totals(/** @type {Fleet} */ (fleet)));
  fill("findings", findings.length > 0 && [element("h2", "Findings"), ...findings.map(findingItem)]);
  byId("history").hidden = !hasKeys;
  fill("chart", hasKeys && chart(history, isStale ? fleet.readAtMs : timeMs));
  fill("workers", fleet?.workers.count ? workerTable(fleet.workers) : false);
  fill("schedulers", (hasSchedulers || Boolean(board.schedulersFault && !fault)) && schedulerTable(board));
  fill("locks", fleet?.locks.count ? lockTable(fleet.locks) : false);
  showPlaces(board);

  const age = fleet ? ` What follows was read ${relative(fleet.readAtMs, timeMs)}.` : "";
  if (fault) return showFault("The store cannot be read", `The dashboard says: ${fault}.${age}`);
  if (isStale) return showFault("No fresh reading", `The store may be slow or away.${age}`);
  const unread = Object.entries(board.schedulers).find(([, scheduler]) => scheduler.fault);
  if (unread) return showFault("A scheduler cannot be read", `The figures of ${unread[0]} are old or missing.`);
  fill("fault", false);
  byId("data").classList.remove("stale");
  const worst = findings.find(({ severity }) => severity !== "note")?.severity;
  if (worst) showVerdict("Needs attention", worst);
  else if (fleet) showVerdict(isEmpty ? "Empty" : "All is well", isEmpty ? "note" : "good");
}

async function refresh() {
  const answer = await fetch("board", { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.json())
    .catch(() => showFault("The dashboard does not answer", "Check that its command still runs."));
  setTimeout(refresh, EVERY_MS);
  if (answer) show(answer);
}

void refresh();
