"""The `leasekit` command, which is compiled into the package."""

import signal
import sys

from . import _native


def main() -> None:
    """Run the command with this process's arguments, and exit with its status."""
    # Undo what Python has set up, for the command and for what it starts.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # With -P, a file of this name in the current folder is not run in our place.
    sys.exit(_native.command(["leasekit", *sys.argv[1:]], [sys.executable, "-P", "-m", "leasekit"]))


if __name__ == "__main__":
    main()
