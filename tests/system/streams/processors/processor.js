// The twin of processor.py on aws-kcl.
import { appendFileSync } from "node:fs";
import kcl from "aws-kcl";

const checkpoint = ({ checkpointer }, done) => checkpointer.checkpoint(() => done());
kcl({
  initialize: (_, done) => done(),
  processRecords({ records, checkpointer }, done) {
    appendFileSync(process.env.DELIVERIES, records.map(({ data }) => `${JSON.stringify({ data })}\n`).join(""));
    checkpointer.checkpoint(records.at(-1).sequenceNumber, () => done());
  },
  shardEnded: checkpoint,
  shutdownRequested: checkpoint,
  leaseLost: (_, done) => done(),
}).run();
