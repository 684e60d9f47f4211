"""Looking at a running worker, and finding a key."""

from collections.abc import Mapping

from . import _native
from ._local import Local
from ._values import Holder, Snapshot


class Monitor:
    """Shows and steers the one worker that it is given to. No method makes a request, and each works in any thread."""

    def __init__(self) -> None:
        self._native = Local(_native.Monitor)

    def snapshot(self) -> Snapshot:
        """How the worker is now."""
        return Snapshot.read(self._native().snapshot())

    def prometheus(self, labels: Mapping[str, str] | None = None) -> str:
        """Its metrics as Prometheus takes them, with these labels on every line."""
        return self._native().prometheus(list((labels or {}).items()))

    def held_keys(self) -> list[str]:
        """The keys on which it has a valid hold now."""
        return self._native().held_keys()

    def holder_of(self, key: str) -> Holder | None:
        """Who holds the key, as the worker last saw it. It is a hint, so whoever gets a request checks its own hold."""
        found = self._native().holder_of(key)
        return found and Holder(*found)

    def refresh_keys(self) -> None:
        """Make it call its `keys` function now, and start the keys that are new."""
        self._native().refresh_keys()

    def drain(self) -> None:
        """Make it hand every key over, and stay up."""
        self._native().drain()

    def undrain(self) -> None:
        """End a drain."""
        self._native().undrain()

    def set_max_leases(self, most: int | None) -> None:
        """Change the most keys that it holds. `None` is no limit."""
        self._native().set_max_leases(most)


class Buckets:
    """A fixed number of keys for a set that is too large to list. Every language maps a text to the same one."""

    def __init__(self, count: int):
        self.count = count
        self.keys = _native.bucket_keys(count)

    def key_of(self, text: str) -> str:
        """The key of the text's bucket."""
        return _native.bucket_of(text, self.count)
