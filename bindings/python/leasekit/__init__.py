"""Splits work across a fleet, so that each key has one holder, survives crashes and resumes from a checkpoint.

Handlers given to this module run in threads. `leasekit.aio` has the same for asyncio.
"""

from . import aio
from ._base import each_record, each_shard, next_times
from ._blocking.holds import Batch, Hold, Run, Shard
from ._blocking.recipes import Election, Leadership, Lock, OnceRun, Turn, election, lock, once
from ._blocking.workers import Scheduler, consume, scheduler, share, why
from ._errors import (
    CheckpointRefused,
    Closed,
    Error,
    ForkError,
    GaveUp,
    InvalidSetting,
    LeaseLost,
    RetryAfter,
    StoreError,
    StreamError,
    WaitTimedOut,
    is_lease_lost,
)
from ._monitor import Buckets, Monitor
from ._native import Record
from ._store import Store, open
from ._values import Event, Holder, Key, KeyInfo, Leader, OnceOutcome, Prepared, Snapshot, Status, Tally, Why

__all__ = [
    "Batch",
    "Buckets",
    "CheckpointRefused",
    "Closed",
    "Election",
    "Error",
    "Event",
    "ForkError",
    "GaveUp",
    "Hold",
    "Holder",
    "InvalidSetting",
    "Key",
    "KeyInfo",
    "Leader",
    "Leadership",
    "LeaseLost",
    "Lock",
    "Monitor",
    "OnceOutcome",
    "OnceRun",
    "Prepared",
    "Record",
    "RetryAfter",
    "Run",
    "Scheduler",
    "Shard",
    "Snapshot",
    "Status",
    "Store",
    "StoreError",
    "StreamError",
    "Tally",
    "Turn",
    "WaitTimedOut",
    "Why",
    "aio",
    "consume",
    "each_record",
    "each_shard",
    "election",
    "is_lease_lost",
    "lock",
    "next_times",
    "once",
    "open",
    "scheduler",
    "share",
    "why",
]
