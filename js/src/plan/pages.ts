/** Whatever form a scan is given in, as the response bodies that the core reads. */

import { isBytes, isObject, wrongType } from "../base/arguments.js";
import { toUtf8 } from "../base/platform.js";

const WANTED = "the response to Scan (bytes, text or an object with Items), an array of those, or an array of items";
/** Keeps each string far below the longest that JavaScript allows. */
const ITEMS_PER_BODY = 5_000;

export function bodies(rows: unknown): Uint8Array[] {
  if (!Array.isArray(rows)) return fromPage("rows", rows);
  if (rows.length > 0 && isPage(rows[0])) return rows.flatMap((page, index) => fromPage(`rows[${index}]`, page));
  return fromItems(rows, undefined);
}

function isBuffer(value: unknown): value is ArrayBuffer {
  return Object.prototype.toString.call(value) === "[object ArrayBuffer]";
}

function isPage(value: unknown): boolean {
  return !isObject(value) || isBytes(value) || isBuffer(value) || Array.isArray(value.Items);
}

function fromPage(name: string, page: unknown): Uint8Array[] {
  if (isBytes(page)) return [page];
  if (isBuffer(page)) return [new Uint8Array(page)];
  if (typeof page === "string") return [toUtf8(page)];
  if (!isObject(page) || !Array.isArray(page.Items)) throw wrongType(name, page, WANTED);
  return fromItems(page.Items, page);
}

function fromItems(items: readonly unknown[], page: Record<string, unknown> | undefined): Uint8Array[] {
  const chunks: Uint8Array[] = [];
  for (let start = 0; start === 0 || start < items.length; start += ITEMS_PER_BODY) {
    const Items = items.slice(start, start + ITEMS_PER_BODY).map(toWire);
    const body = { Items, LastEvaluatedKey: page?.LastEvaluatedKey, NextToken: page?.NextToken };
    chunks.push(toUtf8(JSON.stringify(body)));
  }
  return chunks;
}

/** The SDK gives binary values as bytes, and the wire has them in base64. No plan looks inside one. */
export function toWire(item: unknown): unknown {
  if (!isObject(item) || Array.isArray(item)) throw wrongType("an item in rows", item, "an object");
  if (typeof item.leaseKey === "string") {
    throw new TypeError(
      "rows has plain items; give DynamoDB's own, as in { leaseKey: { S: \"a\" } }, not a document client's",
    );
  }
  let wire = item;
  for (const name in item) {
    const value = item[name];
    if (isObject(value) && isBytes(value.B)) wire = { ...wire, [name]: { B: "" } };
  }
  return wire;
}
