"""`DataLoader(native=True)`: runs a torchvision folder of images on the native pipeline."""

import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import data

from sureload import _ranks
from sureload._errors import SpecError
from sureload._reports import BatchInfo, Explanation, Stats
from sureload._spec import to_json
from sureload.torch._arguments import DEFAULTS, Arguments
from sureload.torch._attachment import KEY, Attachment
from sureload.torch._native_files import FileScreen
from sureload.torch._native_folder import folder_of, rows_of, spec_for
from sureload.torch._native_loader import FolderLoader, require_whole_order
from sureload.torch._native_obstacles import Obstacle, require_attributes

_UNDERSTOOD_ARGUMENTS = (
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "generator"),
    *("collate_fn", "pin_memory", "worker_init_fn"),
    # These tell workers how to work, and change no batch.
    *("num_workers", "multiprocessing_context", "prefetch_factor"),
    *("persistent_workers", "in_order"),
    # The guard's own.
    *("policy", "log", "manifest", "seed", "io"),
)
_WHOLE_ORDERS = {
    data.SequentialSampler: {"data_source"},
    data.RandomSampler: {"data_source", "replacement", "_num_samples", "generator"},
}
_LIGHTNINGS_SEEDING = ("lightning.fabric.utilities.seed", "lightning_fabric.utilities.seed")


def _only_seeds_workers(function: Any) -> bool:
    """Lightning sets such a `worker_init_fn` of its own accord."""
    modules = (sys.modules[name] for name in _LIGHTNINGS_SEEDING if name in sys.modules)
    inner = getattr(function, "func", function)
    return any(inner is module.pl_worker_init_function for module in modules)


def _require_understood_arguments(loader: Any, arguments: Arguments) -> None:
    torchs = inspect.signature(data.DataLoader.__init__).parameters
    given = {name: (getattr(loader, name, p.default), p.default) for name, p in torchs.items()}
    given |= {name: (arguments[name], default) for name, default in DEFAULTS.items()}
    for name, (value, default) in given.items():
        if name not in _UNDERSTOOD_ARGUMENTS and value != default:
            hint = "; a spec can hold such rules" if name == "checks" else ""
            hint = "; io['timeout'] bounds the reads" if name.endswith("timeout") else hint
            raise Obstacle(f"`{name}` is given{hint}")
    if loader.collate_fn.function is not data.default_collate:
        raise Obstacle("the loader has a collate_fn of its own, or batch_size=None")
    if type(loader.batch_sampler) is not data.BatchSampler:
        raise Obstacle("the loader has a batch_sampler of its own")
    require_attributes(loader.batch_sampler, ("sampler", "batch_size", "drop_last"))
    start = loader.worker_init_fn
    if start is not None and loader.num_workers and not _only_seeds_workers(start):
        raise Obstacle("the loader has a worker_init_fn, and threads take the workers' place")


def _has_our_order(loader: Any) -> bool:
    """Whether the sampler just takes each sample once, so that our own order can stand for it. That
    needs no pause between epochs. Any other sampler is run."""
    sampler = loader.batch_sampler.sampler
    return (
        _ranks.find_place(None, None)[1] == 1
        and type(sampler) in _WHOLE_ORDERS
        and vars(sampler).keys() <= _WHOLE_ORDERS[type(sampler)]
        and len(sampler) == len(sampler.data_source) == len(loader.dataset)
        and not getattr(sampler, "replacement", False)
        # The loader's generator has given us the seed.
        and getattr(sampler, "generator", None) in (None, loader.generator)
    )


class NativeBatches(Iterator[list[torch.Tensor]]):
    """A pass, which has a length as torch's iterators do."""

    def __init__(self, batches: Iterator[list[torch.Tensor]], batch_sampler: Any) -> None:
        self._batches = batches
        self._batch_sampler = batch_sampler

    def __next__(self) -> list[torch.Tensor]:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._batch_sampler)


class NativeRun:
    """Stands where the Attachment does. It looks at the DataLoader before each pass, since people
    change transforms between epochs, and ranks may be set up late."""

    def __init__(self, loader: Any, arguments: Arguments) -> None:
        """Raises Obstacle."""
        self._owner = weakref.ref(loader)
        self._attachment: Attachment = vars(loader)[KEY]
        self._arguments = arguments
        self._files = FileScreen()
        self._loaders: weakref.WeakSet[FolderLoader] = weakref.WeakSet()
        """The latest, and earlier ones whose iterators are still alive."""
        self._built_for: tuple[Any, ...] = ()
        self._seed = arguments["seed"]
        self._refresh()

    def _refresh(self) -> None:
        owner: Any = self._owner()
        folder, samples = folder_of(owner.dataset)
        _require_understood_arguments(owner, self._arguments)
        spec, place = spec_for(folder, self._arguments)
        batches, ours = owner.batch_sampler, _has_our_order(owner)
        options = {
            "batch_size": batches.batch_size,
            "shuffle": ours and type(batches.sampler) is data.RandomSampler,
            "drop_last": batches.drop_last,
            "pin_memory": owner.pin_memory,
        }
        sampler = None if ours else batches.sampler
        built_for = (to_json(spec), place, options, id(sampler), hash(tuple(samples)))
        if built_for == self._built_for:
            return
        self._files.require_readable(path for path, _ in samples)
        if sampler is not None:
            require_whole_order(sampler, owner.dataset)
        # It is drawn last, so that a run which loads in Python after all has stock's draws.
        if self._seed is None:
            self._seed = int(torch.randint(2**62, (), generator=owner.generator, device="cpu"))
        try:
            loader = FolderLoader(
                spec,
                **options,
                sampler=sampler,
                samples=rows_of(folder, samples, place),
                output="torch",
                seed=self._seed,
                seeds_sampler=self._arguments["seed"] is not None,
                policy=self._arguments["policy"],
                log=self._arguments["log"],
            )
        except SpecError as error:
            raise Obstacle(str(error)) from None
        if self._built_for:
            loader.take_over(self._loader)
            self._retire()
        self._loader: FolderLoader = loader
        self._loaders.add(loader)
        self._built_for = built_for

    def _retire(self) -> None:
        """A loader that is still iterated stops once its iterators are dropped."""
        if not self._loader.is_iterated:
            self._loader.close()

    def __iter__(self) -> NativeBatches:
        self._refresh()
        owner: Any = self._owner()
        return NativeBatches(self._batches(self._loader, self._built_for), owner.batch_sampler)

    def _batches(
        self, loader: FolderLoader, built_for: tuple[Any, ...]
    ) -> Iterator[list[torch.Tensor]]:
        # Lightning tells the guard its epoch, and does so after it has made the iterator.
        told = self._attachment.guard.session
        if told.epoch_chosen and told.next_epoch() > loader.next_epoch():
            loader.set_epoch(told.next_epoch())
        for batch in loader:
            self._loader, self._built_for = loader, built_for
            yield list(batch.values())

    @property
    def last(self) -> BatchInfo | None:
        return self._loader.last

    @property
    def stats(self) -> Stats:
        return self._loader.stats

    def explain(self) -> Explanation:
        return self._loader.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> list[torch.Tensor]:
        return list(self._loader.replay(epoch, step, run=run).values())

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._refresh()
        self._loader.load_state_dict(state)
        self._seed = state.get("seed", self._seed)

    def hand_over(self, successor: Attachment) -> None:
        """For a run that goes on in Python."""
        epoch = self._loader.next_epoch()
        self._retire()
        successor.set_epoch(epoch)

    def close(self) -> None:
        for loader in list(self._loaders):
            loader.close()
