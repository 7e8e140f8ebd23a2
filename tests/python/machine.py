"""What tests ask of this machine, in ways that hold while other threads and tests are at work."""

import contextlib
import os
import re
import socket
import threading
import time
from pathlib import Path

_PF_EXITING = 4


def _read_each(folder, read):
    """Leaves out the entries that go away between the listing and their turn."""
    found = []
    for entry in list(folder.iterdir()):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.append(read(entry))
    return found


def open_files(process="self"):
    return _read_each(Path(f"/proc/{process}/fd"), os.readlink)


def bytes_read():
    """By all of this process's threads so far."""
    return int(Path("/proc/self/io").read_text().split()[1])


def rot(path, offset, content):
    """Overwrites bytes as the storage would, with no change of the file's time."""
    status = os.stat(path)
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), content, offset)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def shared_blocks():
    """The inodes of the indexes that this process shares with others."""

    def inode(fd):
        return re.search("memfd:sureload-[0-9a-f]{32}", os.readlink(fd)) and fd.stat().st_ino

    return sorted(filter(None, _read_each(Path("/proc/self/fd"), inode)))


def thread_names():
    """Leaves out those that are exiting, since a thread is listed for a moment after its join."""

    def name(task):
        name, _, fields = (task / "stat").read_text().partition("(")[2].rpartition(")")
        return None if int(fields.split()[6]) & _PF_EXITING else name

    return list(filter(None, _read_each(Path("/proc/self/task"), name)))


def wait_for_other_threads_to_sleep():
    """One that wants the GIL counts as running, since this one lets go of it to read its state."""

    def wait(task):
        is_other = int(task.name) != threading.get_native_id()
        while is_other and (task / "stat").read_text().rpartition(")")[2].split()[0] == "R":
            time.sleep(0.001)

    _read_each(Path("/proc/self/task"), wait)


@contextlib.contextmanager
def reserved_port():
    """A port on loopback that a server can listen on, and that the kernel gives to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
