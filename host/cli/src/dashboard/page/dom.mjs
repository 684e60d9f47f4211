// Making elements. Whatever comes from the store goes in as text, and never as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => children.filter((child) => typeof child === "string" || child instanceof Node);

/**
 * @param {string} name A tag, with its classes after dots.
 * @param {Child[]} children
 */
export function element(name, ...children) {
  const [tag = "", ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  made.append(...present(children));
  return made;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives a part of the page new content, or hides it if there is none. One that has not changed keeps its focus and selection.
 * @param {string} id
 * @param {Child[] | false} children
 */
export function fill(id, children) {
  const [part, next] = [byId(id), element("div", ...(children || []))];
  part.hidden = !children;
  if (part.innerHTML === next.innerHTML) return;
  const focused = part.contains(document.activeElement) && document.activeElement?.outerHTML;
  const scrolled = part.querySelector(".scrolls")?.scrollLeft ?? 0;
  part.replaceChildren(...next.childNodes);
  part.querySelector(".scrolls")?.scrollTo(scrolled, 0);
  [...part.querySelectorAll("button")].find((button) => button.outerHTML === focused)?.focus({ preventScroll: true });
}

/**
 * A user's text, with what cannot be seen, or would reorder it, spelt out.
 * @param {string} given
 */
export const text = (given) =>
  element(
    "bdi",
    given.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (letter) => `\\u{${letter.charCodeAt(0).toString(16)}}`),
  );

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

/** @param {number} milliseconds */
export function span(milliseconds) {
  const [unit, length] = UNITS.find(([, length]) => milliseconds >= 2 * length) ?? ["s", 1000];
  return `${Math.round(milliseconds / length)} ${unit}`;
}

/**
 * @param {number} at
 * @param {number} now
 */
export const relative = (at, now) => (at > now ? `in ${span(at - now)}` : `${span(now - at)} ago`);

/**
 * @param {string[]} heads
 * @param {Child[][]} rows
 */
export function table(heads, rows) {
  const line = (/** @type {string} */ tag, /** @type {Child[]} */ cells) =>
    element("tr", ...cells.map((cell) => element(tag, cell)));
  const body = element("tbody", ...rows.map((row) => line("td", row)));
  return element("div.scrolls", element("table", element("thead", line("th", heads)), body));
}

/**
 * A key that asks why when it is pressed.
 * @param {string} key
 * @param {string} scheduler
 */
export function keyButton(key, scheduler) {
  const button = element("button.link", text(key));
  Object.assign(button.dataset, { key, scheduler });
  return button;
}
