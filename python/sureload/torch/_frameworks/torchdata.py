"""Guards torchdata's StatefulDataLoader, whose iterators and states are its own."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any

from sureload import _patches
from sureload._errors import SpecError
from sureload._saved_state import DAMAGED
from sureload.torch._epochs.bookmarks import Bookmarks
from sureload.torch._epochs.checkpoint import Checkpoint
from sureload.torch._fetching.bookmark import Bookmark
from sureload.torch._frameworks.attachment import Attachment, Batches, iterate
from sureload.torch._frameworks.stock_loaders import attachment_of
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._sampling.saved_sampler import SavedSampler


def _packed(own: Any, of_iterator: Any) -> bytes | None:
    return None if own is None and of_iterator is None else pickle.dumps([own, of_iterator])


def _bookmark(stored: Any, batches: int, later: int, size: int) -> Bookmark:
    """`batches` are a worker's before torchdata's snapshot, and `later` those after it."""
    fetcher = (stored or {}).get("fetcher_state") or {}
    state = _packed((stored or {}).get("dataset_state"), fetcher.get("dataset_iter_state"))
    taken = batches * size if state else 0
    return Bookmark(
        state, taken, (batches + later) * size - taken, ended=bool(fetcher.get("fetcher_ended"))
    )


def _translate(attachment: Attachment, theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Our state for one that torchdata saved, in a run with no guard. That names no epoch."""
    parts, session = attachment.parts(), attachment.runner.session
    snapshot = theirs.get("_snapshot")
    main = snapshot["_main_snapshot"] if snapshot else theirs
    stored = list(snapshot["_worker_snapshots"].values()) if snapshot else [theirs]
    before = snapshot["_snapshot_step"] if snapshot else theirs["_num_yielded"]
    steps, count = before + theirs.get("_steps_since_snapshot", 0), len(stored)
    of_sampler = _packed(main["_index_sampler_state"], main["_sampler_iter_state"])
    of_sampler = None if parts.streams else of_sampler
    if theirs["_iterator_finished"] or not steps:
        steps, saved = 0, Checkpoint(sampler=SavedSampler(of_sampler) if of_sampler else None)
    else:
        turn = snapshot["_last_yielded_worker_id"] + 1 if snapshot else 0
        marks = [
            _bookmark(
                each,
                len(range(n, before, count)),
                len(range((n - turn) % count, steps - before, count)),
                parts.batch_size,
            )
            for n, each in enumerate(stored)
        ]
        bookmarks = Bookmarks(
            marks, (turn + steps - before) % count, session.place[0], main.get("_base_seed")
        )
        sampler = SavedSampler(of_sampler, before) if of_sampler and before else None
        saved = Checkpoint(
            SavedOrder(mid_epoch=True),
            bookmarks if parts.saves_dataset else None,
            sampler,
        )
    epoch = max(session.cursor.next_epoch, parts.sampler_epoch() or 0)
    ours = {name: value for name, value in session.save().items() if name != "checksum"}
    return (
        ours
        | {"epoch": epoch, "position": steps * parts.batch_size * session.place[1]}
        | saved.stored()
    )


def _up_to_date(loader: Any) -> Attachment | None:
    """Its attachment, with any state of torchdata's that waits for the next pass."""
    if (attachment := attachment_of(loader)) is not None and loader.next_iter_state:
        theirs, loader.next_iter_state = loader.next_iter_state, None
        try:
            ours = _translate(attachment, theirs)
        except (KeyError, TypeError, AttributeError) as error:
            raise SpecError(
                f"{DAMAGED}, or is of a torchdata that we do not know: {error!r}"
            ) from None
        attachment.load_state_dict(ours)
    return attachment


@_patches.wrapping("StatefulDataLoader._get_iterator")
def _get_iterator(stock: Callable[..., Any], loader: Any) -> Any:
    attachment = _up_to_date(loader)
    return stock(loader) if attachment is None else Batches(attachment)


@_patches.wrapping("StatefulDataLoader.__iter__")
def _iterate(stock: Callable[..., Any], loader: Any) -> Any:
    attachment = _up_to_date(loader)
    return stock(loader) if attachment is None else iterate(loader, attachment)


@_patches.wrapping("StatefulDataLoader.state_dict")
def _save(stock: Callable[..., Any], loader: Any) -> Any:
    began_with_no_guard = not isinstance(loader._iterator, Batches | None)
    attachment = None if began_with_no_guard else _up_to_date(loader)
    return stock(loader) if attachment is None else attachment.state_dict()


@_patches.wrapping("StatefulDataLoader.load_state_dict")
def _load(stock: Callable[..., None], loader: Any, state_dict: Any) -> None:
    is_theirs = isinstance(state_dict, Mapping) and state_dict.keys() & {
        "_snapshot",
        "_num_yielded",
    }
    if is_theirs or (attachment := attachment_of(loader)) is None:
        stock(loader, state_dict)
    else:
        stock(loader, {})
        loader.next_iter_state = None
        attachment.load_state_dict(state_dict)
