"""The `sureload` command."""

import re
import signal
import sys

from sureload import _aws, _native, _run


def main() -> None:
    # torch.distributed.launch and DeepSpeed put this before all arguments. It is the script's.
    rank = [first for first in sys.argv[1:2] if re.fullmatch(r"--local[-_]rank=\d+", first)]
    if sys.argv[1 + len(rank) :][:1] == ["run"]:
        _run.main(sys.argv[2 + len(rank) :], rank)
    # Python's handlers would wait for native code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _aws.serve()
    sys.exit(_native.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
