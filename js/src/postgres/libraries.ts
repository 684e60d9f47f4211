/** Sending one statement in the transaction of any library. Each is known by its methods, so none is a dependency. */

import { isObject, wrongType } from "../base/arguments.js";
import type { Statement } from "../engine/messages.js";
import { answerOf } from "./driver.js";

type Method = (...given: unknown[]) => unknown;
type Members = Record<string, Method>;
type Send = (it: Members, sql: string, values: string[]) => unknown;

const call = (it: unknown, name: string, ...given: unknown[]): unknown => (it as Members)[name]?.(...given);

/** The first whose method a transaction has is its library. */
const LIBRARIES: [method: string, send: Send][] = [
  // Prisma up to 7, and from 8
  ["$queryRawUnsafe", (it, sql, values) => call(it, "$queryRawUnsafe", sql, ...values)],
  ["toSql", sendWithPrisma],
  // postgres.js
  ["unsafe", (it, sql, values) => call(it, "unsafe", sql, values)],
  // Kysely
  [
    "executeQuery",
    (it, sql, parameters) => {
      const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] };
      return call(it, "executeQuery", { sql, parameters, query, queryId: { queryId: "leasekit" } });
    },
  ],
  // Knex has question marks for parameters, also inside a quoted name.
  ["raw", (it, sql, values) => call(it, "raw", sql.replaceAll("?", "\\?").replace(/\$1\)$/, "?)"), values)],
  // Sequelize's transaction, and the instance itself, which can find its transaction in the async context.
  ["afterCommit", (it, sql, values) => sendWithSequelize(it.sequelize, sql, values, { transaction: it })],
  ["getDialect", (it, sql, values) => sendWithSequelize(it, sql, values, {})],
  // pg, and TypeORM's manager or query runner
  ["query", (it, sql, values) => call(it, "query", sql, values)],
  // Drizzle
  ["execute", (it, sql, params) => call(it, "execute", { getSQL: () => ({ toQuery: () => ({ sql, params }) }) })],
];

function sendWithPrisma(it: Members, sql: string, values: string[]): unknown {
  const pieces = sql.split(/\$1(?=\)$)/);
  const query = call(call(it.raw, "sql", Object.assign(pieces, { raw: pieces }), ...values), "returnsRow", {
    message: "pg/text@1",
  });
  return call(it, "query", call(query, "build"));
}

/** It reads every dollar sign as a parameter's, unless that is doubled. */
function sendWithSequelize(sequelize: unknown, sql: string, bind: string[], options: object): unknown {
  const escaped = sql.replace(/\B\$(?!1\)$)/g, "$$$$");
  return call(sequelize, "query", escaped, { ...options, bind, type: "SELECT", raw: true });
}

/** Returns how to run a statement in `transaction`, and get its answer. */
export function senderOf(transaction: unknown): (statement: Statement) => Promise<string> {
  const it = transaction as Members;
  const isFunction = typeof transaction === "function";
  const library = (isObject(transaction) || isFunction) && LIBRARIES.find(([name]) => typeof it[name] === "function");
  if (!library && !isFunction) {
    const wanted =
      "the pg client on which you have sent BEGIN, your library's transaction, or a function of SQL and values";
    throw wrongType("the client", transaction, wanted);
  }
  return async ({ text, parameter }) => {
    const values = parameter === null ? [] : [parameter];
    return answerOf(await (library ? library[1](it, text, values) : (transaction as Method)(text, values)));
  };
}
