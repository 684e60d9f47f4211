// KCL would create its tables too, but then waits in steps of ten seconds and more.
const keySchema = (...names) => names.map((AttributeName, at) => ({ AttributeName, KeyType: at ? "RANGE" : "HASH" }));

/** A table whose key is the first of `names`. */
export function createTable(dynamo, TableName, names, more) {
  const AttributeDefinitions = names.map((AttributeName) => ({ AttributeName, AttributeType: "S" }));
  const table = { TableName, KeySchema: keySchema(names[0]), AttributeDefinitions, BillingMode: "PAY_PER_REQUEST" };
  return dynamo.call("CreateTable", { ...table, ...more });
}

/** The lease table with KCL 3's index and, if asked, the two tables beside it. */
export async function createKclTables(dynamo, table, sideTables) {
  const index = { IndexName: "LeaseOwnerToLeaseKeyIndex", KeySchema: keySchema("leaseOwner", "leaseKey") };
  const GlobalSecondaryIndexes = [{ ...index, Projection: { ProjectionType: "KEYS_ONLY" } }];
  await createTable(dynamo, table, ["leaseKey", "leaseOwner"], { GlobalSecondaryIndexes });
  if (!sideTables) return;
  await createTable(dynamo, `${table}-CoordinatorState`, ["key"]);
  await createTable(dynamo, `${table}-WorkerMetricStats`, ["wid"]);
}
