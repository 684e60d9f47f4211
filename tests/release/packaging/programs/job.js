/** Plans twice and shares two keys, with whichever entries of the package it is given. */
export async function runJob(entries) {
  const { plan } = entries["leasekit/plan"];
  const item = {
    leaseKey: { S: "a" },
    leaseOwner: { S: "dead" },
    leaseCounter: { N: "7" },
    checkpoint: { S: "TRIM_HORIZON" },
    ownerSwitchesSinceCheckpoint: { N: "0" },
  };
  const options = { table: "leases", worker: "me" };
  const first = plan({ ...options, rows: [item] });
  const rows = new TextEncoder().encode(JSON.stringify({ Items: [item] }));
  const later = plan({ ...options, rows, memo: first.memo, now: Date.now() + 12_000 });

  const done = [];
  const { share, memory } = entries.leasekit ?? {};
  await share?.(memory(), { keys: ["a", "b"] }, async (lease) => {
    await lease.checkpoint("1");
    await lease.finish();
    done.push(lease.key);
  });
  return {
    first: first.waiting.map(({ reason }) => reason),
    later: later.takes.map(({ reason, key, token }) => `${reason} ${key} ${BigInt(token) > 7n}`),
    done: done.sort(),
    empty: Object.keys(entries).filter(
      (entry) => !Object.values(entries[entry]).some((it) => typeof it === "function"),
    ),
  };
}
