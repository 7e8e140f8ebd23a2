"""The one table of all that we patch in other people's code, and the way of patching it.

A module offers its replacement with `wrapping` or `adding`. `enable` puts those in place for good,
in the libraries that are imported and in those that follow. A row that a release lacks is left out.
"""

import contextlib
import enum
import functools
import importlib.util
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class How(enum.Enum):
    REPLACED = "the attribute is replaced"
    IN_PLACE = "the function gets new code, since callers import it by name"
    WHILE_LOADING = "_decoders.py replaces it only while samples load"
    WHILE_DIAGNOSING = "`during` replaces it only while `diagnose` runs a step"
    BY_ITS_OWNER = "_startup/sitecustomize.py or transformers.py patches it, with no help from here"


class Patch(NamedTuple):
    module: str
    name: str
    tested_on: str
    how: How = How.REPLACED


_TORCH, _ACCELERATE, _LIGHTNING = "torch 2.4 2.14", "accelerate 1.10 1.16", "lightning 2.6"
_LOADER, _PREPARED = "torch.utils.data.dataloader", "accelerate.data_loader"
_FIT, _VALIDATE = "lightning.pytorch.loops.fit_loop", "lightning.pytorch.loops.evaluation_loop"
_STREAMS, _DATASETS = "datasets.iterable_dataset", "datasets 5.2"
_STATEFUL, _TORCHDATA = "torchdata.stateful_dataloader.stateful_dataloader", "torchdata 0.11"
_COLLECTIVES = "allreduce reduce broadcast barrier allgather _allgather_base all_gather_single"
_ALIASES = {"lightning.pytorch": "pytorch_lightning", "lightning.fabric": "lightning_fabric"}


def _each(module: str, holder: str, names: str, tested_on: str) -> list[Patch]:
    return [Patch(module, f"{holder}.{name}", tested_on) for name in names.split()]


TABLE = [
    Patch(_LOADER, "_DatasetKind.create_fetcher", _TORCH),
    Patch(_LOADER, "_utils.signal_handling._set_worker_pids", _TORCH),
    *_each(_LOADER, "_BaseDataLoaderIter", "__init__ __next__", _TORCH),
    *_each(_LOADER, "DataLoader", "__init__ __iter__ _get_iterator __copy__ stats last", _TORCH),
    Patch(_LOADER, "DataLoader.__init__", _TORCH, How.BY_ITS_OWNER),
    *_each(_STATEFUL, "StatefulDataLoader", "__init__ __iter__ _get_iterator", _TORCHDATA),
    *_each(_STATEFUL, "StatefulDataLoader", "state_dict load_state_dict", _TORCHDATA),
    Patch(_STATEFUL, "StatefulDataLoader.__init__", _TORCHDATA, How.BY_ITS_OWNER),
    Patch(_PREPARED, "prepare_data_loader", _ACCELERATE, How.IN_PLACE),
    Patch(_PREPARED, "skip_first_batches", _ACCELERATE, How.IN_PLACE),
    Patch(_PREPARED, "DataLoaderAdapter.load_state_dict", _ACCELERATE),
    Patch(_PREPARED, "DataLoaderAdapter.adjust_state_dict_for_prefetch", _ACCELERATE),
    *_each(_PREPARED, "DataLoaderShard", "__iter__ set_epoch _update_state_dict", _ACCELERATE),
    *_each(_PREPARED, "DataLoaderDispatcher", "__iter__ set_epoch last", _ACCELERATE),
    *_each(_PREPARED, "DataLoaderDispatcher", "_fetch_batches _update_state_dict", _ACCELERATE),
    Patch("lightning.pytorch.utilities.data", "_update_dataloader", _LIGHTNING, How.IN_PLACE),
    Patch("lightning.fabric.utilities.data", "_update_dataloader", _LIGHTNING, How.IN_PLACE),
    Patch(_FIT, "_FitLoop.on_advance_start", _LIGHTNING),
    Patch(_FIT, "FitLoop.on_advance_start", "a mock of Lightning 1.9"),
    Patch(_FIT, "_process_dataloader", _LIGHTNING),
    Patch(_VALIDATE, "_process_dataloader", _LIGHTNING),
    Patch("sys", "exit", _TORCH, How.BY_ITS_OWNER),
    Patch("transformers.trainer", "Trainer.get_batch_samples", "transformers 5.27"),
    Patch("transformers", "Trainer.training_step", "transformers 5.27", How.BY_ITS_OWNER),
    Patch("transformers", "Trainer.log", "transformers 5.27", How.BY_ITS_OWNER),
    *_each(_STREAMS, "ExamplesIterable", "_init_state_dict __iter__", _DATASETS),
    *_each(_STREAMS, "ArrowExamplesIterable", "_init_state_dict __iter__ _iter_arrow", _DATASETS),
    Patch(_STREAMS, "FormattedExamplesIterable.__iter__", _DATASETS),
    Patch(_STREAMS, "MappedExamplesIterable.__iter__", _DATASETS),
    *(
        Patch("webdataset.filters", name, "webdataset 1.0", How.IN_PLACE)
        for name in ("_decode", "_map", "_map_dict", "_map_tuple")
    ),
    Patch("datasets.features.image", "Image.decode_example", _DATASETS, How.WHILE_LOADING),
    Patch("webdataset.autodecode", "ImageHandler.__call__", "webdataset 1.0", How.WHILE_LOADING),
    Patch("numpy", "fromfile", "numpy 2.4", How.WHILE_LOADING),
    Patch("numpy", "frombuffer", "numpy 2.4", How.WHILE_LOADING),
    Patch("cv2", "imdecode", "opencv-python-headless 5.1", How.WHILE_LOADING),
    Patch("PIL.ImageFile", "ImageFile.load", "pillow 13.1", How.WHILE_LOADING),
    *(
        Patch("torchvision.io.image", f"torch.ops.image.decode_{kind}", _TORCH, How.WHILE_LOADING)
        for kind in ("image", "jpeg", "png", "webp")
    ),
    *(
        Patch(module, name, _TORCH, How.WHILE_DIAGNOSING)
        for module, name in (
            ("builtins", "next"),
            ("builtins", "iter"),
            ("torch.autograd", "backward"),
            ("torch.optim", "Optimizer.zero_grad"),
            ("torch.optim.lr_scheduler", "LRScheduler.step"),
            ("torch.amp", "GradScaler.scale"),
            ("torch", "_dynamo.eval_frame.set_eval_frame"),
            ("torch", "_dynamo.eval_frame._maybe_set_eval_frame"),
            ("torch.utils.checkpoint", "CheckpointFunction.apply"),
            ("torch.nn.parallel", "DataParallel.forward"),
            ("torch.nn.parallel", "DistributedDataParallel.forward"),
            *(("torch.distributed", f"ProcessGroup.{name}") for name in _COLLECTIVES.split()),
        )
    ),
]

Wrapper = Callable[..., Any]
"""Takes the stock function, and then its arguments."""

_wrappers: dict[Patch, Wrapper] = {}
_additions: dict[Patch, Any] = {}


def _rows(ending: str) -> list[Patch]:
    rows = [row for row in TABLE if f".{row.module}.{row.name}".endswith(f".{ending}")]
    assert rows, f"{ending} is not in the table"
    return [row for row in rows if row.how is not How.BY_ITS_OWNER]


def wrapping(*endings: str) -> Callable[[Wrapper], Wrapper]:
    """A decorator, for the rows whose full names end so."""

    def offer(wrapper: Wrapper) -> Wrapper:
        _wrappers.update({row: wrapper for ending in endings for row in _rows(ending)})
        return wrapper

    return offer


def adding(ending: str, value: Any) -> None:
    _additions.update(dict.fromkeys(_rows(ending), value))


def _modules(row: Patch) -> set[str]:
    return {row.module, *(row.module.replace(*alias) for alias in _ALIASES.items())}


def places(row: Patch) -> Iterator[tuple[Any, str]]:
    """The objects that hold the attribute by now, and its name."""
    *path, name = row.name.split(".")
    for module in _modules(row) & sys.modules.keys():
        with contextlib.suppress(AttributeError):
            yield functools.reduce(getattr, path, sys.modules[module]), name


def wrappers(how: How) -> dict[Patch, Wrapper]:
    return {row: wrapper for row, wrapper in _wrappers.items() if row.how is how}


def _forward(*arguments: Any, _sureload_wrapped: Any, **options: Any) -> Any:
    return _sureload_wrapped(*arguments, **options)


def _wrap(holder: Any, name: str, row: Patch, wrapper: Wrapper) -> None:
    present = stock = getattr(holder, name, None)
    # The mark survives functools.wraps, and goes if a library puts the stock function back.
    if present is None or row in (marks := getattr(present, "_sureload_patches", ())):
        return

    @functools.wraps(present)
    def patched(*arguments: Any, **options: Any) -> Any:
        return wrapper(stock, *arguments, **options)

    if row.how is How.IN_PLACE and present.__closure__ is None:
        stock = types.FunctionType(
            present.__code__, present.__globals__, name, present.__defaults__
        )
        stock.__kwdefaults__, present.__wrapped__ = present.__kwdefaults__, stock
        present.__code__, present.__kwdefaults__ = _forward.__code__, {"_sureload_wrapped": patched}
    else:
        setattr(holder, name, present := patched)
    vars(present)["_sureload_patches"] = (*marks, row)


@contextlib.contextmanager
def during(how: How) -> Iterator[None]:
    """Puts those patches in place for this thread, until the end of the `with`."""
    thread = threading.get_ident()

    def patched(wrapper: Wrapper, stock: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if threading.get_ident() != thread:
                return stock(*arguments, **options)
            return wrapper(stock, *arguments, **options)

        return call

    with contextlib.ExitStack() as undo:
        for row, wrapper in wrappers(how).items():
            for holder, name in (place for place in places(row) if hasattr(*place)):
                if name in vars(holder):
                    undo.callback(setattr, holder, name, vars(holder)[name])
                else:
                    undo.callback(delattr, holder, name)
                setattr(holder, name, patched(wrapper, getattr(holder, name)))
        yield


class _AfterImport:
    """A finder that leaves the finding to the others, and patches a module once it has run."""

    def __init__(self) -> None:
        rows = (row for row in TABLE if row.how in (How.REPLACED, How.IN_PLACE))
        self._awaited = {module for row in rows for module in _modules(row)}

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._awaited:
            return None
        self._awaited.remove(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._awaited.add(name)
        if spec is not None:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: run(module) or enable()  # type: ignore
        return spec


def enable() -> None:
    """Call it wherever a patch is about to be needed. What is in place stays as it is."""
    if not any(isinstance(finder, _AfterImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AfterImport())
    for row, wrapper in (wrappers(How.REPLACED) | wrappers(How.IN_PLACE)).items():
        for holder, name in places(row):
            _wrap(holder, name, row, wrapper)
    for row, value in _additions.items():
        for holder, name in places(row):
            setattr(holder, name, value)
