"""The `sureload` command."""

import signal
import sys

from sureload import _native


def main() -> None:
    # Python's handlers would wait for native code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(_native.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
