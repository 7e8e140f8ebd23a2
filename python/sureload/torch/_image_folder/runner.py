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
from sureload._session import Session
from sureload._spec import to_json
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._image_folder.batches import FlatBatches, batching_of
from sureload.torch._image_folder.files import FileScreen
from sureload.torch._image_folder.loader import FolderLoader, require_whole_order
from sureload.torch._image_folder.obstacles import Obstacle
from sureload.torch._image_folder.spec import folder_of, rows_of, spec_for
from sureload.torch._sampling.loader_parts import LoaderParts

_UNDERSTOOD_ARGUMENTS = (
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "generator"),
    *("collate_fn", "pin_memory", "worker_init_fn"),
    # These tell workers how to work, and change no batch.
    *("num_workers", "multiprocessing_context", "prefetch_factor"),
    *("persistent_workers", "in_order"),
    # The guard's own.
    *("policy", "log", "manifest", "seed", "io", "native"),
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


def _require_understood_arguments(parts: LoaderParts, options: GuardOptions) -> None:
    torchs = inspect.signature(data.DataLoader.__init__).parameters
    given = [
        name
        for name, p in torchs.items()
        if name not in _UNDERSTOOD_ARGUMENTS and parts.settings.get(name, p.default) != p.default
    ]
    for name in (*given, *(own for own in options.chosen() if own not in _UNDERSTOOD_ARGUMENTS)):
        hint = "; a spec can hold such rules" if name == "checks" else ""
        hint = "; io['timeout'] bounds the reads" if name.endswith("timeout") else hint
        raise Obstacle(f"`{name}` is given{hint}")
    if not parts.collation.stacked:
        raise Obstacle("the loader has a collate_fn of its own, or batch_size=None")
    start = parts.settings["worker_init_fn"]
    if start is not None and parts.workers and not _only_seeds_workers(start):
        raise Obstacle("the loader has a worker_init_fn, and threads take the workers' place")


def _has_our_order(sampler: Any, parts: LoaderParts) -> bool:
    """Whether the sampler just takes each sample once, so that our own order can stand for it. That
    needs no pause between epochs. Any other sampler is run."""
    return (
        _ranks.find_place(None, None)[1] == 1
        and type(sampler) in _WHOLE_ORDERS
        and vars(sampler).keys() <= _WHOLE_ORDERS[type(sampler)]
        and len(sampler) == len(sampler.data_source) == parts.length
        and not getattr(sampler, "replacement", False)
        # The loader's generator has given us the seed.
        and getattr(sampler, "generator", None) in (None, parts.generator)
    )


class NativeRunner:
    """It looks at the DataLoader's parts before each pass, since people change transforms between
    epochs, and ranks may be set up late. So that, and building it, may raise Obstacle."""

    def __init__(self, parts: LoaderParts, options: GuardOptions, seed: int | None) -> None:
        """`seed` is the one that was drawn for the loader of which this one was made."""
        self.parts = parts
        self._options = options
        self._files = FileScreen()
        self._loaders: weakref.WeakSet[FolderLoader] = weakref.WeakSet()
        """The latest, and earlier ones whose iterators are still alive."""
        self._built_for: tuple[Any, ...] = ()
        self.seed = seed if options.seed is None else options.seed
        self._refresh()

    def _refresh(self) -> None:
        parts = self.parts
        folder, samples = folder_of(parts.dataset)
        _require_understood_arguments(parts, self._options)
        spec, place = spec_for(folder, self._options)
        sampler, size, drop_last = batching_of(parts)
        ours = _has_our_order(sampler, parts)
        options = {
            "batch_size": size,
            "shuffle": ours and type(sampler) is data.RandomSampler,
            "drop_last": drop_last,
            "pin_memory": parts.settings["pin_memory"],
        }
        source = parts.indices if isinstance(sampler, FlatBatches) else None if ours else sampler
        sampler = None if ours else sampler
        built_for = (to_json(spec), place, options, id(source), hash(tuple(samples)))
        if built_for == self._built_for:
            return
        self._files.require_readable(path for path, _ in samples)
        if sampler is not None:
            require_whole_order(sampler, parts.dataset)
        # It is drawn last, so that a run which loads in Python after all has stock's draws.
        if self.seed is None:
            self.seed = int(torch.randint(2**62, (), generator=parts.generator, device="cpu"))
        try:
            loader = FolderLoader(
                spec,
                **options,
                sampler=sampler,
                samples=rows_of(folder, samples, place),
                output="torch",
                seed=self.seed,
                seeds_sampler=self._options.seed is not None,
                policy=self._options.policy,
                log=self._options.log,
            )
        except SpecError as error:
            raise Obstacle(str(error)) from None
        if self._built_for:
            loader.take_over(self._loader)
            self.retire()
        self._loader: FolderLoader = loader
        self._loaders.add(loader)
        self._built_for = built_for

    def retire(self) -> None:
        """A loader that is still iterated stops once its iterators are dropped."""
        if not self.session.cursor.is_under_way:
            self._loader.close()

    @property
    def session(self) -> Session[Any, Any]:
        return self._loader._session

    def new_pass(self) -> Iterator[list[torch.Tensor]]:
        self._refresh()
        return self._batches(self._loader, self._built_for, self.parts.skipped)

    def _batches(
        self, loader: FolderLoader, built_for: tuple[Any, ...], skipped: int
    ) -> Iterator[list[torch.Tensor]]:
        loader.skipped = skipped
        for batch in loader:
            self._loader, self._built_for = loader, built_for
            yield list(batch.values())

    def replay(self, epoch: int, step: int, run: str | None) -> list[torch.Tensor]:
        return list(self._loader.replay(epoch, step, run=run).values())

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def save(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load(self, state: Mapping[str, Any]) -> None:
        self._refresh()
        self._loader.load_state_dict(state)
        self.seed = state.get("seed", self.seed)

    def close(self) -> None:
        for loader in list(self._loaders):
            loader.close()
