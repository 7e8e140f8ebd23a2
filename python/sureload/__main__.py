"""The `sureload` command."""

import signal
import sys

from sureload import _aws, _native, _run


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        _run.main(sys.argv[2:])
    # Python's handlers would wait for native code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _aws.serve()
    sys.exit(_native.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
