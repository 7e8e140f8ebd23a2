"""Takes the streams of Hugging Face's `datasets` past a damaged shard.

To reload a whole stream's state would empty its shuffle buffer. So we move on only the part that
reads the shards, through its own state, and the parts above it never see the error.
"""

import dataclasses
import gzip
import json
import os
import pickle
import sys
import tarfile
import threading
import traceback
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from sureload import _patches
from sureload._errors import SpecError, is_no_fault_of_a_sample
from sureload._findings import Finding
from sureload._held_damage import refused_path

_OF_DECODERS = (
    EOFError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    json.JSONDecodeError,
    UnicodeDecodeError,
)
_MOST_COMPARED = 32


@dataclasses.dataclass(frozen=True)
class LostShard:
    fault: Finding
    rows_read: int
    is_whole_file: bool


class LostShards(list[LostShard]):
    """Those that one stream has passed over. The library's threads add to it too."""


class _Current(threading.local):
    losses: LostShards | None = None


current = _Current()
"""Of the guarded stream that this thread is reading."""

_readers: "weakref.WeakKeyDictionary[Any, weakref.ref[LostShards]]" = weakref.WeakKeyDictionary()


@_patches.wrapping("ExamplesIterable._init_state_dict", "ArrowExamplesIterable._init_state_dict")
def _adopt_reader(stock: Callable[..., Any], reader: Any) -> Any:
    """It is called as a pass starts, on the stream's own thread. The reading may be on another."""
    if current.losses is not None:
        _readers[reader] = weakref.ref(current.losses)
    return stock(reader)


def _is_damage(error: BaseException | None) -> bool:
    """Unlike an error of the network, or a bug. The library may put a ValueError in its place."""
    if error is None or is_no_fault_of_a_sample(error):
        return False
    # Arrow reports a page that does not decode as an OSError with no number.
    of_arrow = type(error).__name__ == "ArrowInvalid" or (
        type(error) is OSError and not error.errno
    )
    known = of_arrow or isinstance(error, _OF_DECODERS) or refused_path(error) is not None
    return known or (type(error) is ValueError and _is_damage(error.__context__))


def _files_of(reader: Any) -> list[str]:
    lists = (v for v in reader.kwargs.values() if type(v) is list and len(v) == reader.num_shards)
    return next(([*map(str, v)] for v in lists if all(isinstance(name, str) for name in v)), [])


@_patches.wrapping("ExamplesIterable.__iter__", "ArrowExamplesIterable.__iter__", "_iter_arrow")
def _read_shards(stock: Callable[..., Any], reader: Any) -> Iterator[Any]:
    failed_in = None
    while True:
        try:
            yield from stock(reader)
            return
        except Exception as error:
            losses, state = _readers.get(reader, lambda: None)(), reader._state_dict
            if losses is None or not state or not _is_damage(error) or not _files_of(reader):
                raise
            # The storage is suspected first, so a shard is lost only at its second failure.
            if failed_in == state:
                groups = reader.kwargs.get("row_groups_list") or [None]
                fault = Finding(
                    "exception",
                    f"{type(error).__name__}: {error}",
                    traceback=traceback.format_exc(),
                )
                fault.path = _files_of(reader)[state["shard_idx"]]
                losses.append(LostShard(fault, state["shard_example_idx"], not any(groups)))
                state.update(shard_idx=state["shard_idx"] + 1, shard_example_idx=0)
            else:
                failed_in = dict(state)


def is_stream(dataset: Any) -> bool:
    module = sys.modules.get("datasets.iterable_dataset")
    return module is not None and isinstance(dataset, module.IterableDataset)


def _stages(dataset: Any) -> Iterator[Any]:
    waiting = [dataset._ex_iterable] if is_stream(dataset) else []
    while waiting:
        yield (stage := waiting.pop())
        waiting += getattr(stage, "ex_iterables", None) or filter(
            None, [getattr(stage, "ex_iterable", None)]
        )


def _holds_rows(stage: Any) -> bool:
    return type(stage).__name__ in (
        "BufferShuffledExamplesIterable",
        "InterleavedShardsExamplesIterable",
    )


def _maps_row_to_row(stage: Any) -> bool:
    name = type(stage).__name__.removesuffix("Iterable").removesuffix("Examples")
    plain = name in ("", "Arrow", "RebatchedArrow", "Formatted", "SelectColumns", "Step")
    return plain or (name == "Mapped" and not stage.batched)


def has_an_item_for_each_row(dataset: Any) -> bool:
    """Unlike one that filters or batches its rows, or takes a set number of them."""
    return is_stream(dataset) and all(
        _maps_row_to_row(s) or _holds_rows(s) for s in _stages(dataset)
    )


def yields_each_row_at_once(dataset: Any) -> bool:
    return is_stream(dataset) and all(map(_maps_row_to_row, _stages(dataset)))


def has_a_shuffle_buffer(dataset: Any) -> bool:
    """To reload its state would lose some rows, and repeat others."""
    return any(map(_holds_rows, _stages(dataset)))


def rows_in(path: str) -> int | None:
    """Only Parquet tells without being read."""
    parquet = sys.modules.get("pyarrow.parquet")
    try:
        return parquet.read_metadata(path).num_rows if parquet and os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


def usual_rows(dataset: Any) -> int | None:
    """Of the stream's shards that tell, if they agree."""
    readers = (stage for stage in _stages(dataset) if hasattr(stage, "kwargs"))
    files = [name for reader in readers for name in _files_of(reader)]
    counts = {rows_in(name) for name in files[:_MOST_COMPARED]} - {None}
    return counts.pop() if len(counts) == 1 else None


def require_epoch(dataset: Any, state: bytes) -> None:
    """The library ignores a state of another epoch, and starts from the beginning."""
    if is_stream(dataset) and (saved := pickle.loads(state)[0]["epoch"]) != dataset.epoch:
        raise SpecError(
            f"the state was saved in the stream's epoch {saved}, but it is in epoch {dataset.epoch}"
            f"; call the dataset's set_epoch({saved}) before you resume"
        )


def forget_loaded_state(dataset: Any) -> None:
    """The library would start each later pass of that epoch from it again."""
    if is_stream(dataset):
        dataset.load_state_dict({})
