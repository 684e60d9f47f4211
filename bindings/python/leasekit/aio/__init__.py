"""leasekit for asyncio. Handlers are coroutine functions, and a hold that is lost cancels its task.

The store, the monitor, the errors and the plain values are those of `leasekit` itself.
"""

from ._holds import Batch, Hold, Run, Shard
from ._recipes import Election, Leadership, Lock, OnceRun, Turn, election, lock, once
from ._workers import Scheduler, consume, scheduler, share, why

__all__ = [
    "Batch",
    "Election",
    "Hold",
    "Leadership",
    "Lock",
    "OnceRun",
    "Run",
    "Scheduler",
    "Shard",
    "Turn",
    "consume",
    "election",
    "lock",
    "once",
    "scheduler",
    "share",
    "why",
]
