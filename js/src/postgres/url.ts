/** A pool for those who have only a URL. It never connects: a store makes its own connections from its options. */

import { checkText } from "../base/arguments.js";
import { missingDriver } from "../base/peer.js";
import type { Recipe } from "./driver.js";

/** Stores on one URL share their connections, as those on one pool do. */
const pools = new Map<string, Recipe>();

export function poolFor(given: unknown): Recipe {
  const connectionString = checkText("url", given).trim();
  // It is not quoted, because it may have a password.
  if (!/^postgres(ql)?:\/\//.test(connectionString)) throw new TypeError("url must begin with postgres://");
  const pool = pools.get(connectionString) ?? new (loadDriver().Pool)({ connectionString });
  pools.set(connectionString, pool);
  return pool;
}

function loadDriver(): { Pool: new (options: object) => Recipe } {
  try {
    return require("pg");
  } catch (cause) {
    throw missingDriver("postgres({ url })", "pg", "pg", cause);
  }
}

/** The names that the command takes from a URL. */
export function namesIn({ options }: Recipe): [option: string, name: string][] {
  const query = new URLSearchParams(String(options.connectionString).split("?").slice(1).join("?"));
  return ["schema", "table", "scope"].flatMap((option): [string, string][] => {
    const name = query.get(`leasekit_${option}`) ?? (option === "schema" ? null : query.get(option));
    return name === null ? [] : [[option, name]];
  });
}
