"""Random programs of file operations. As a script, it is a process that runs its part of one."""

import ast
import concurrent.futures
import fcntl
import mmap
import os
import random
import subprocess
import sys
import zlib

# On either side of the sizes at which the guard changes its ways.
FILES = {"labels.db": 300, "data.mdb": 9000, "notes": 0, "tokens.bin": 100_000, "big.py": 700_000}
NAMES = [*FILES, "new", "other.lock", "alias"]
SLOTS = 4
READ_MODES = [
    "rb",
    "rb",
    "rb",
    os.O_RDONLY,
    os.O_RDONLY | os.O_NOFOLLOW,
    os.O_RDONLY | os.O_NONBLOCK,
]
WRITE_MODES = ["r+b", "r+b", "wb", "w+b", "ab", "a+b", "xb", os.O_RDWR | os.O_CREAT, os.O_WRONLY]
LOOKS = ["open"] * 4 + ["read"] * 4 + ["pread", "readv", "stream", "seek", "close", "dup", "stat"]
LOOKS += ["lock", "lock", "flock", "map", "peek"]
CHANGES = ["write", "write", "poke", "poke", "truncate", "cut", "rename", "link", "symlink"]
CHANGES += ["unlink", "touch"]


def write_files():
    for seed, (name, size) in enumerate(FILES.items()):
        with open(name, "wb") as file:
            file.write(random.Random(seed).randbytes(size))


def draw_operation(rng, may_write):
    """Its name, and the arguments of which it takes some: a slot, two files' names, a mode, an
    offset and a length."""
    offset = rng.choice([0, 0, 4096, rng.randrange(400), rng.randrange(120_000), 699_000])
    return (
        rng.choice(LOOKS + CHANGES * may_write),
        rng.randrange(SLOTS),
        (rng.choice(NAMES), rng.choice(NAMES)),
        rng.choice(READ_MODES + WRITE_MODES * may_write),
        offset,
        rng.choice([1, 7, 4096, 10_000, 800_000]),
    )


def draw_program(seed, others_write):
    """What __init__ does, and then each sample's operations with who does them."""
    rng = random.Random(seed)
    start = [("open", slot, *draw_operation(rng, others_write)[2:]) for slot in range(SLOTS)]

    def step():
        actor = rng.choice(
            ["sample"] * 12 + ["thread", "old thread", "process"] * 2 + ["process"] * 3
        )
        actor = "fork" if rng.random() < 0.01 else actor
        return actor, draw_operation(rng, others_write or actor not in ("process", "fork"))

    return start, [[step() for _ in range(rng.randrange(40))] for _ in range(8)]


class Handles:
    """One process's open files and maps."""

    def __init__(self):
        self.files, self.maps = {}, {}

    def run(self, operation):
        name, slot, names, mode, offset, length = operation
        self.slot, self.names, self.mode, self.offset, self.length = (
            slot,
            names,
            mode,
            offset,
            length,
        )
        try:
            result = getattr(self, f"do_{name}")()
        except (OSError, ValueError, TypeError, KeyError, IndexError) as error:
            return f"{type(error).__name__} {getattr(error, 'errno', '')}"
        return repr((len(result), zlib.crc32(result)) if isinstance(result, bytes) else result)

    def close(self):
        for each in (*self.files.values(), *self.maps.values()):
            each.close()

    @property
    def file(self):
        return self.files[self.slot]

    def put(self, table, slot, handle):
        if slot in table:
            table.pop(slot).close()
        table[slot] = handle

    def do_open(self):
        if isinstance(self.mode, str):
            buffering = 0 if self.length < 10 else -1
            file = open(self.names[0], self.mode, buffering)  # noqa: SIM115
        else:
            access = {os.O_RDONLY: "rb", os.O_WRONLY: "wb", os.O_RDWR: "r+b"}[self.mode & 3]
            file = os.fdopen(os.open(self.names[0], self.mode), access, 0)
        self.put(self.files, self.slot, file)
        return fcntl.fcntl(file, fcntl.F_GETFL), os.get_inheritable(file.fileno()), file.tell()

    def do_close(self):
        self.files.pop(self.slot).close()

    def do_dup(self):
        twin = os.fdopen(os.dup(self.file.fileno()), self.file.mode.replace("x", "w"), 0)
        self.put(self.files, (self.slot + 1) % SLOTS, twin)

    def do_read(self):
        return self.file.read(self.length)

    def do_pread(self):
        return os.pread(self.file.fileno(), self.length, self.offset)

    def do_readv(self):
        pieces = [bytearray(5), bytearray(self.length)]
        count = os.readv(self.file.fileno(), pieces)
        return b"".join(pieces)[:count]

    def do_stream(self):
        """NumPy reads through a stream of the C library."""
        numpy = sys.modules.get("numpy")
        return numpy and numpy.fromfile(self.names[0], "u1", self.length).tobytes()

    def do_seek(self):
        return self.file.seek(self.offset), os.lseek(self.file.fileno(), 0, os.SEEK_CUR)

    def do_stat(self):
        status = os.fstat(self.file.fileno())
        same = os.path.samestat(status, os.stat(self.names[0]))
        return status.st_size, status.st_nlink, status.st_mode, same

    def do_lock(self):
        kind = fcntl.LOCK_EX if self.file.writable() else fcntl.LOCK_SH
        fcntl.lockf(self.file, fcntl.LOCK_UN if self.length == 1 else kind | fcntl.LOCK_NB)

    def do_flock(self):
        kind = {1: fcntl.LOCK_UN, 7: fcntl.LOCK_SH}.get(self.length, fcntl.LOCK_EX)
        fcntl.flock(self.file, kind | fcntl.LOCK_NB)

    def do_map(self):
        access = mmap.ACCESS_WRITE if self.file.writable() else mmap.ACCESS_READ
        access = mmap.ACCESS_COPY if self.length == 1 else access
        self.put(self.maps, self.slot % 2, mmap.mmap(self.file.fileno(), 0, access=access))

    def place_in_map(self):
        mapped = self.maps[self.slot % 2]
        # To touch a page past the file's end would kill the process.
        end = min(len(mapped), mapped.size())
        start = self.offset % end if end else 0
        return mapped, slice(start, min(start + self.length, end))

    def do_peek(self):
        mapped, place = self.place_in_map()
        return mapped[place]

    def do_poke(self):
        mapped, place = self.place_in_map()
        mapped[place] = self.noise(place.stop - place.start)

    def noise(self, size):
        return random.Random(self.offset + self.slot).randbytes(size)

    def do_write(self):
        return self.file.write(self.noise(min(self.length, 20_000))), self.file.flush()

    def do_truncate(self):
        return self.file.truncate(self.offset)

    def do_cut(self):
        os.truncate(self.names[0], self.offset)

    def plain_names(self):
        """Links that lead round in a circle would be no sound data."""
        return [name.replace("alias", "new") for name in self.names]

    def do_rename(self):
        os.rename(*self.plain_names())

    def do_link(self):
        os.link(*self.plain_names())

    def do_symlink(self):
        os.symlink(self.plain_names()[0], "alias")

    def do_unlink(self):
        os.unlink(self.names[0])

    def do_touch(self):
        os.utime(self.file.fileno())

    def do_find_locks(self):
        """Which files another process holds a lock of either kind on."""
        held = []
        for name in filter(os.path.exists, NAMES):
            with open(name, "rb") as file:
                wanted = bytes([fcntl.F_WRLCK]).ljust(32, b"\0")
                held.append(fcntl.fcntl(file, fcntl.F_GETLK, wanted)[0])
        return held


class Program:
    """A Dataset whose samples are the results of their operations."""

    def __init__(self, start, samples):
        command = [sys.executable, "-I", "-S", __file__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process, self.prober = (subprocess.Popen(command, **pipes) for _ in range(2))
        self.old_thread = concurrent.futures.ThreadPoolExecutor(1)
        self.pid = self.old_thread.submit(os.getpid).result()
        self.samples, self.handles = samples, Handles()
        self.started = [self.handles.run(operation) for operation in start]

    def close(self):
        self.handles.close()
        self.old_thread.shutdown()
        for process in (self.process, self.prober):
            process.kill()
            process.communicate()

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        results = []
        for actor, operation in self.samples[index]:
            results.append(f"{actor} {operation}: {self.act(actor, operation)}")
            results.append(self.ask(self.prober, ("find_locks", *operation[1:])))
        return results

    def ask(self, process, operation):
        print(repr(operation), file=process.stdin)
        return process.stdout.readline()

    def act(self, actor, operation):
        if actor == "process":
            return self.ask(self.process, operation)
        if actor == "old thread" and self.pid == os.getpid():
            return self.old_thread.submit(self.handles.run, operation).result()
        if actor == "thread":
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                return thread.submit(self.handles.run, operation).result()
        return self.in_a_fork(operation) if actor == "fork" else self.handles.run(operation)

    def in_a_fork(self, operation):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(writer, self.handles.run(operation).encode())
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            return pipe.read(), os.waitpid(child, 0)[1]


if __name__ == "__main__":
    own = Handles()
    for line in sys.stdin:
        print(own.run(ast.literal_eval(line)), flush=True)
