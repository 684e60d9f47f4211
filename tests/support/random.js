import { createHash } from "node:crypto";

let draws = 0;

/** The next number from 0 up to 1. They are the same in every run, unless `LEASEKIT_SEED` differs. */
export function random() {
  const digest = createHash("sha256").update(`${process.env.LEASEKIT_SEED ?? 0} ${draws++}`);
  return digest.digest().readUInt32BE() / 2 ** 32;
}
