"""A Python worker, with threads or asyncio, that counts until it is told to wind up. See journal.js."""

import asyncio
import json
import os
import sys
from datetime import timedelta

import leasekit

kind, given = sys.argv[1], json.loads(sys.argv[2])
store, worker, pause = leasekit.open(given["store"]), os.environ["WORKER"], float(os.environ["PAUSE_SECONDS"])
options = {"keys": given["keys"], "worker": worker, "lease_duration": timedelta(milliseconds=given["leaseDurationMs"])}
journal = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND)


def cursors(hold):
    def note(event, cursor):
        os.write(journal, f"{event}\t{worker}\t{hold.key}\t{hold.token}\t{cursor}\n".encode())

    note("start", hold.cursor or "")
    count = int((hold.cursor or "1:0").split(":")[1])
    while not hold.stopping:
        count += 1
        note("work", f"1:{count}")
        yield f"1:{count}"
        note("ack", f"1:{count}")
        yield None
    note("end", f"1:{count}")


def handler(hold):
    for cursor in cursors(hold):
        hold.checkpoint(cursor) if cursor else hold.wait(pause)


async def coroutine(hold):
    for cursor in cursors(hold):
        await (hold.checkpoint(cursor) if cursor else hold.wait(pause))


if kind == "threads":
    leasekit.share(store, handler, **options)
else:
    asyncio.run(leasekit.aio.share(store, coroutine, **options))
