// Keys by worker over time, as stacked bands.
import { element, number, span, text } from "./dom.mjs";

/** @typedef {{ atMs: number, held: Record<string, number>, waiting: number }} Sample */

const SVG = "http://www.w3.org/2000/svg";
const PALETTE = ["#4c86d6", "#3fa37a", "#d9a036", "#9471cf", "#3aa6b9", "#c9779f", "#8a9a3b", "#a8794f"];
const [REST, WAITING] = ["#8b949e", "#e5484d"];
const MOST_IN_LEGEND = 12;
/** @type {Map<string, string>} */
const colours = new Map([["", REST]]);

/**
 * A worker keeps its colour for as long as the page is open.
 * @param {string} id
 */
export function colourOf(id) {
  if (!colours.has(id)) colours.set(id, PALETTE[(colours.size - 1) % PALETTE.length] ?? REST);
  return colours.get(id) ?? REST;
}

/**
 * @param {string} colour
 * @param {import("./dom.mjs").Child} label
 */
function entry(colour, label) {
  const swatch = element("span.swatch");
  swatch.style.background = colour;
  return element("span", swatch, label);
}

/**
 * @param {Sample[]} samples At least one.
 * @param {number} now
 */
export function chart(samples, now) {
  const ids = [...new Set(samples.flatMap((sample) => Object.keys(sample.held)))];
  const bands = ids.map((id) => ({ colour: colourOf(id), counts: samples.map((sample) => sample.held[id] ?? 0) }));
  bands.push({ colour: WAITING, counts: samples.map((sample) => sample.waiting) });
  const start = samples[0]?.atMs ?? now;
  const times = [...samples.map((sample) => sample.atMs - start), Math.max(now - start, 1)];
  const svg = document.createElementNS(SVG, "svg");
  let floor = samples.map(() => 0);
  for (const { colour, counts } of bands) {
    const top = floor.map((below, at) => below + (counts[at] ?? 0));
    const steps = (/** @type {number[]} */ levels) =>
      levels.flatMap((level, at) => [`${times[at]},${-level}`, `${times[at + 1]},${-level}`]);
    const band = svg.appendChild(document.createElementNS(SVG, "polygon"));
    band.setAttribute("points", [...steps(top), ...steps(floor).reverse()].join(" "));
    band.setAttribute("fill", colour);
    floor = top;
  }
  const most = Math.max(...floor, 1);
  svg.setAttribute("viewBox", `0 ${-most} ${times.at(-1)} ${most}`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", "Keys by worker over time. The table of workers has the present numbers.");

  const legend = ids.slice(-MOST_IN_LEGEND).map((id) => entry(colourOf(id), id ? text(id) : "other workers"));
  return [
    element("div.axis", `${number(most)} ${most === 1 ? "key" : "keys"}`),
    svg,
    element("div.axis", element("span", `${span(now - start)} earlier`), element("span", "latest")),
    element("div.legend", ...legend, entry(WAITING, "no live holder")),
  ];
}
