/** Whatever form a scan is given in, as the pages that the core reads. */

import { isBytes, isObject, wrongType } from "../base/arguments.js";
import { toUtf8 } from "../base/platform.js";
import type { Page } from "../engine/messages.js";
import { readPage } from "../store/requests.js";

const WANTED =
  "what scan(store) gives, the response to Scan (bytes, text or an object with Items), an array of those, or an array of items";
/** Keeps each string far below the longest that JavaScript allows. */
const ITEMS_PER_BODY = 5_000;

export function pagesOf(rows: unknown): Page[] {
  if (!Array.isArray(rows)) return fromPage("rows", rows);
  if (rows.length > 0 && isPage(rows[0])) return rows.flatMap((page, index) => fromPage(`rows[${index}]`, page));
  return fromItems(rows, undefined);
}

function isBuffer(value: unknown): value is ArrayBuffer {
  return Object.prototype.toString.call(value) === "[object ArrayBuffer]";
}

function isPage(value: unknown): boolean {
  return !isObject(value) || isBytes(value) || isBuffer(value) || Array.isArray(value.Items) || isOfStore(value);
}

function isOfStore(page: unknown): boolean {
  return isObject(page) && (Array.isArray(page.rows) || isBytes(page.dynamodb));
}

function fromPage(name: string, page: unknown): Page[] {
  if (isBytes(page)) return [{ dynamodb: page }];
  if (isBuffer(page)) return [{ dynamodb: new Uint8Array(page) }];
  if (typeof page === "string") return [{ dynamodb: toUtf8(page) }];
  if (isOfStore(page)) return [readPage(page)];
  if (!isObject(page) || !Array.isArray(page.Items)) throw wrongType(name, page, WANTED);
  return fromItems(page.Items, page);
}

function fromItems(items: readonly unknown[], page: Record<string, unknown> | undefined): Page[] {
  const chunks: Page[] = [];
  for (let start = 0; start === 0 || start < items.length; start += ITEMS_PER_BODY) {
    const Items = items.slice(start, start + ITEMS_PER_BODY).map(toWire);
    const body = { Items, LastEvaluatedKey: page?.LastEvaluatedKey, NextToken: page?.NextToken };
    chunks.push({ dynamodb: toUtf8(JSON.stringify(body)) });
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
