// How each library opens a transaction. This compiles strictly, so each transaction has the type that leasekit asks for.
import { PrismaPg } from "@prisma/adapter-pg";
import { defineContract } from "@prisma/orm-postgres/contract-builder";
import prisma8 from "@prisma/orm-postgres/runtime";
import { sql as drizzleSql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { drizzle as drizzleOnPostgresJs } from "drizzle-orm/postgres-js";
import { PrismaClient } from "generated-prisma";
import knex from "knex";
import { Kysely, sql as kyselySql, PostgresDialect } from "kysely";
import type { Transaction } from "leasekit/postgres";
import pg from "pg";
import postgresJs from "postgres";
import { Sequelize } from "sequelize";
import { DataSource } from "typeorm";

/** It gets the transaction, and how to run a statement in that. */
type Work = (transaction: Transaction, run: (sql: string) => PromiseLike<unknown>) => Promise<void>;

interface Library {
  /** Commits unless `work` throws. */
  transact(work: Work): PromiseLike<unknown>;
  /** What a careless caller gives in place of the transaction. */
  outside: Transaction;
  close(): PromiseLike<unknown>;
}

function onClient(url: string, wrap: (client: pg.Client) => Transaction): Promise<Library> {
  const client = new pg.Client(url);
  const transact = async (work: Work) => {
    await client.query("BEGIN");
    await work(wrap(client), (sql) => client.query(sql)).catch((error) =>
      client.query("ROLLBACK").then(() => Promise.reject(error)),
    );
    await client.query("COMMIT");
  };
  return client.connect().then(() => ({ transact, outside: wrap(client), close: () => client.end() }));
}

export const libraries: Record<string, (url: string) => Library | Promise<Library>> = {
  pg: (url) => onClient(url, (client) => client),
  "a function": (url) => onClient(url, (client) => (sql, values) => client.query(sql, values)),
  "postgres.js"(url) {
    const db = postgresJs(url);
    return {
      transact: (work) => db.begin((tx) => work(tx, (sql) => tx.unsafe(sql))),
      outside: db,
      close: () => db.end(),
    };
  },
  "Prisma 7"(url) {
    const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    const transact = (work: Work) =>
      db.$transaction((tx) => work(tx, (sql) => tx.$executeRawUnsafe(sql)), { timeout: 120_000 });
    return { transact, outside: db, close: () => db.$disconnect() };
  },
  "Prisma 8"(url) {
    const db = prisma8({ contract: defineContract({ requiredCapabilities: ["conn.interactiveTransactions"] }), url });
    const plan = (sql: string) =>
      db.raw
        .sql(Object.assign([sql], { raw: [sql] }))
        .affectedCount()
        .build();
    const transact = (work: Work) => db.transaction((tx) => work(tx, (sql) => tx.execute(plan(sql))));
    return { transact, outside: db, close: () => db.close() };
  },
  Drizzle(url) {
    const db = drizzle(url);
    const transact = (work: Work) => db.transaction((tx) => work(tx, (sql) => tx.execute(drizzleSql.raw(sql))));
    return { transact, outside: db, close: () => db.$client.end() };
  },
  "Drizzle on postgres.js"(url) {
    const db = drizzleOnPostgresJs(url);
    const transact = (work: Work) => db.transaction((tx) => work(tx, (sql) => tx.execute(drizzleSql.raw(sql))));
    return { transact, outside: db, close: () => db.$client.end() };
  },
  Kysely(url) {
    const db = new Kysely({ dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }) });
    const transact = (work: Work) =>
      db.transaction().execute((tx) => work(tx, (sql) => kyselySql.raw(sql).execute(tx)));
    return { transact, outside: db, close: () => db.destroy() };
  },
  Knex(url) {
    const db = knex({ client: "pg", connection: url });
    return {
      transact: (work) => db.transaction((tx) => work(tx, (sql) => tx.raw(sql))),
      outside: db,
      close: () => db.destroy(),
    };
  },
  async TypeORM(url) {
    const db = await new DataSource({ type: "postgres", url }).initialize();
    const transact = (work: Work) => db.transaction((manager) => work(manager, (sql) => manager.query(sql)));
    return { transact, outside: db.manager, close: () => db.destroy() };
  },
  Sequelize(url) {
    const db = new Sequelize(url, { logging: false });
    const transact = (work: Work) =>
      db.transaction((transaction) => work(transaction, (sql) => db.query(sql, { transaction })));
    return { transact, outside: db, close: () => db.close() };
  },
};
