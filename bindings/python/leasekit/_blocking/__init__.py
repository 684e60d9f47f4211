"""The calls that block, and handlers in threads. `leasekit.aio` mirrors this folder."""
