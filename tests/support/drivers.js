import { createRequire } from "node:module";
import { join } from "node:path";
import { root } from "./paths.js";

/** The SQLite driver that tests/setup compiled, for looking into a file behind the store's back. */
export const Database = createRequire(join(root, "js/package.json"))("better-sqlite3");

/** Every row of a SQLite file, as DynamoDB items. */
export function sqliteItems(path) {
  const database = new Database(path, { fileMustExist: true, timeout: 60_000 });
  try {
    return database.prepare("SELECT item FROM leases").pluck().all().map(JSON.parse);
  } finally {
    database.close();
  }
}
