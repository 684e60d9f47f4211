// The search box, and its answer.
import { byId, element, fill, keyButton, relative, text } from "./dom.mjs";

/**
 * @typedef {{ key: string, reason: string, advice: string, listed: boolean | null, holder: string | null,
 *   heldSinceMs: number | null, progressAtMs: number | null, succeededAtMs: number | null, nextAtMs: number | null,
 *   failures: number, lastError: string | null, retryAtMs: number | null, waitsFor: string[],
 *   checkpoint: string | null, timeMs: number }} Why
 */

const input = /** @type {HTMLInputElement} */ (byId("key"));
const place = /** @type {HTMLSelectElement} */ (byId("place"));
let asking = new AbortController();

/**
 * @param {{ why: Why, hasCursor: boolean }} answer
 * @param {string} scheduler
 */
function describe({ why, hasCursor }, scheduler) {
  const when = (/** @type {number | null} */ at) =>
    at !== null && `${relative(at, why.timeMs)} (${new Date(at).toLocaleString()})`;
  const reveal = element("button.link", "Show it");
  Object.assign(reveal.dataset, { key: why.key, scheduler, cursor: "1" });
  const facts = {
    Listed: why.listed !== null && (why.listed ? "yes" : "no"),
    Holder: why.holder && text(why.holder),
    "Held since": when(why.heldSinceMs),
    Cursor: why.checkpoint === null ? hasCursor && reveal : text(why.checkpoint),
    "Last progress": when(why.progressAtMs),
    "Last success": when(why.succeededAtMs),
    Due: when(why.nextAtMs),
    Failures: why.failures > 0 && `${why.failures} in a row`,
    "Last error": why.lastError && text(why.lastError),
    "Next retry": when(why.retryAtMs),
    "Waits for": why.waitsFor.length > 0 && element("span.keys", ...why.waitsFor.map((key) => keyButton(key, ""))),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    element("h2", text(why.key), `: ${why.reason}`),
    element("p", why.advice),
    element("dl.facts", ...known.flatMap(([name, value]) => [element("dt", name), element("dd", value)])),
  ];
}

/** @param {{ key: string, scheduler: string, cursor?: string }} question */
async function ask(question) {
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  const show = (/** @type {string} */ tone, /** @type {string} */ words) =>
    fill("why", [element("h2", text(question.key)), element(`p.${tone}`, words)]);
  show("note", "Watching the key. That can take a lease duration.");
  byId("why").scrollIntoView({ block: "nearest" });
  try {
    const response = await fetch(`why?${new URLSearchParams(question)}`, { signal });
    if (response.ok) fill("why", describe(await response.json(), question.scheduler));
    else show("error", await response.text());
  } catch {
    if (!signal.aborted) show("error", "The dashboard does not answer.");
  }
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  void ask({ key: input.value, scheduler: place.value });
});

document.addEventListener("click", ({ target }) => {
  const { key, scheduler = "", cursor } = (target instanceof Element && target.closest("button")?.dataset) || {};
  if (key === undefined) return;
  [input.value, place.value] = [key, scheduler];
  void ask({ key, scheduler, ...(cursor && { cursor }) });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    asking.abort();
    fill("why", false);
  } else if (event.key === "/" && event.target !== input) {
    event.preventDefault();
    input.focus();
  }
});
