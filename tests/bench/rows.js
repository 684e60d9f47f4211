/** Every row starts at this counter, and the programs replace it as text. */
export const COUNTER = "1000000";
/** About a megabyte, as DynamoDB's pages are. */
export const PAGE_ROWS = 2_500;

/** Shard `n` of `count`, as KCL 3 writes it. */
export function shard(n, count, owner) {
  const edge = (at) => (2n ** 128n * BigInt(at)) / BigInt(count);
  return {
    checkpoint: { S: `496814680461696496015372125053016854349835700${10261159938 + n}` },
    endingHashKey: { S: String(edge(n + 1) - 1n) },
    leaseCounter: { N: COUNTER },
    ownerSwitchesSinceCheckpoint: { N: "0" },
    checkpointSubSequenceNumber: { N: "0" },
    leaseKey: { S: `shardId-${String(n).padStart(12, "0")}` },
    startingHashKey: { S: String(edge(n)) },
    ...(owner && { leaseOwner: { S: owner } }),
    throughputKBps: { N: "0.236646" },
  };
}

/** The id of worker `n`, in a form that KCL's samples use. */
export const workerId = (n) => `ip-10-0-0-1.ec2.internal:6f1c2a9e-3b7d-4e58-9c10-${1e11 + n}`;

/** The bodies of the responses to a scan of `rows`, each of which is JSON. */
export function pagesOf(rows) {
  return Array.from({ length: Math.ceil(rows.length / PAGE_ROWS) }, (_, page) => {
    const end = (page + 1) * PAGE_ROWS;
    const next = end < rows.length ? `,"LastEvaluatedKey":{"leaseKey":{"S":"${page + 1}"}}` : "";
    return new TextEncoder().encode(`{"Items":[${rows.slice(page * PAGE_ROWS, end)}]${next}}`);
  });
}

/** Fills a table with unowned shards. */
export async function fill(dynamo, table, count) {
  for (let first = 0; first < count; first += 25) {
    const put = (_, n) => ({ PutRequest: { Item: shard(first + n, count) } });
    const puts = Array.from({ length: Math.min(25, count - first) }, put);
    await dynamo.call("BatchWriteItem", { RequestItems: { [table]: puts } });
  }
  return table;
}
