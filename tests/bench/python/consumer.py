"""Prints the size of each batch, having read every record: `SIDE STREAM TABLE`."""

import asyncio
import os
import sys

side, stream, table = sys.argv[1:]


def count(payloads):
    os.write(1, b"%d\n" % sum(1 for data in payloads if data))


if side == "kcl-rs":
    import kcl_rs

    class Processor(kcl_rs.RecordProcessorBase):
        def process_records(self, given):
            count(record.binary_data for record in given.records)
            given.checkpointer.checkpoint()

        initialize = lease_lost = shard_ended = shutdown_requested = lambda self, given: None

    options = {"initial_position": "TRIM_HORIZON", "retrieval_mode": "POLLING", "idle_time_between_reads_millis": 200}
    kcl_rs.Scheduler(stream, table, Processor, region="us-east-1", **options).run()
else:
    import leasekit

    def handler(batch):
        count(record.data for record in batch.records)

    async def coroutine(batch):
        handler(batch)

    store = leasekit.open(f"dynamodb://{table}")
    if side == "threads":
        leasekit.consume(store, handler, stream=stream)
    else:
        asyncio.run(leasekit.aio.consume(store, coroutine, stream=stream))
