"""The keyword arguments, for type checkers and editors. `None` is the same as leaving one out."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from os import PathLike
from typing import Literal, TypedDict
from zoneinfo import ZoneInfo

from ._monitor import Monitor
from ._values import Event


class StoreOptions(TypedDict, total=False):
    create: bool | None
    """Whether a missing file or table is created, as it is by default."""
    user: str | None
    """For etcd and ZooKeeper, with `password`."""
    password: str | None
    open_acl: bool | None
    """Leaves new ZooKeeper nodes open to all. By default they are for `user` alone."""
    cacert: str | PathLike[str] | None
    """For etcd: the authorities to trust, in PEM. `cert` and `key` are the client's own."""
    cert: str | PathLike[str] | None
    key: str | PathLike[str] | None


class _Named(TypedDict, total=False):
    worker: str | None
    """A name for people to read; the host name by default. It need not be unique."""
    lease_duration: timedelta | None
    """How long a lease outlives its last renewal; 10 s by default."""


class _Worker(_Named, total=False):
    wind_up_timeout: timedelta | None
    """How long a handler gets to return once it is asked to; one lease duration by default."""
    leave_timeout: timedelta | None
    """How long a stopping worker works on before it asks its handlers to return; 0.7 lease durations by default."""
    stop_on_error: bool | None
    """Stops at a handler's first exception, and raises it. Use it in tests."""
    store_error_text: bool | None
    """Stores the start of an exception's text on its key's row, and not only its class."""
    monitor: Monitor | None
    on_event: Callable[[Event], object] | None
    """Gets every event, in the thread or the event loop that started the worker."""


class _Retries(TypedDict, total=False):
    max_attempts: int | None
    """Gives a key up after so many failures in a row. There is no limit by default."""
    retry_min: timedelta | None
    """The first back-off after a failure; 1 s by default."""
    retry_max: timedelta | None
    """The longest back-off: by default a minute, and in a scheduler an hour."""


class _Balanced(_Worker, total=False):
    max_leases: int | None
    heartbeats: bool | None
    """Renews one row for the worker, and not each key. It is the default on PostgreSQL."""
    capacity: int | None
    """How much this worker can carry, compared with its peers."""
    address: str | None
    """Where others can reach this worker, for whoever looks a key up."""
    kcl_mode: Literal["auto", "member", "leaderless"] | None
    kcl_coordinator_table: str | None
    kcl_metrics_table: str | None


class ShareOptions(_Balanced, _Retries, total=False):
    progress_timeout: timedelta | None
    """Winds a handler up that has neither checkpointed nor called `alive` for so long, as a failure."""


class RunOptions(_Worker, _Retries, total=False):
    concurrency: int | None
    """The most runs at a time in this worker; 10 by default."""
    timeout: timedelta | None
    """Asks a run to return after so long, and counts it as failed."""


class ConsumeOptions(_Balanced, total=False):
    start: Literal["oldest", "latest"] | datetime | None
    """Where to begin, until the stream has rows; with the oldest record by default."""
    region: str | None
    endpoint_url: str | None
    fan_out: str | None
    """Reads with enhanced fan-out, as the consumer with this name or ARN."""
    manual_checkpoints: bool | None
    """Leaves checkpoints to the handler, which then also gets a last, empty batch."""
    max_records: int | None
    max_buffered_bytes: int | None
    poll_interval: timedelta | None
    min_read_interval: timedelta | None
    checkpoint_interval: timedelta | None
    idle_interval: timedelta | None
    """Gives the handler an empty batch after this long without one."""
    keep_finished_shards: bool | None
    weigh_by_throughput: bool | None
    skip_foreign_parts: bool | None


class When(TypedDict, total=False):
    at: datetime | None
    every: timedelta | None
    cron: str | None
    """Five fields, such as `0 9 * * MON-FRI`, or a name such as `@daily`."""
    time_zone: str | ZoneInfo | None
    """The zone whose clocks `cron` follows; UTC by default."""


class _Turn(_Named, total=False):
    renew_interval: timedelta | None
    max_clock_skew: timedelta | None
    """The most that any clock is off. With it, one read proves a holder dead. If it is wrong, turns can overlap."""


class LockOptions(_Turn, total=False):
    permits: int | None
    """How many turns there can be at a time; 1 by default. All callers must give the same."""


class ElectionOptions(_Turn, total=False):
    value: str | None
    """What observers see while this candidate leads."""
    services: Mapping[str, str] | None
    """Addresses that it registers whenever it leads."""


class OnceOptions(_Turn, total=False):
    every: timedelta | None
    """The period's length. Days begin at midnight and weeks on Monday, unless `offset` shifts them."""
    offset: timedelta | None
    cron: str | None
    """A period lasts from one match until the next."""
    period: str | None
    """Any name for the period, such as a release."""
    time_zone: str | ZoneInfo | None
    wait: timedelta | None
    """Waits this long for a run that is under way, and takes over if that fails."""
