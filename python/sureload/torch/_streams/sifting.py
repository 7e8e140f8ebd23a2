"""Takes a bad sample out of a pipeline of webdataset or Hugging Face, at the stage that decodes it.

Later stages may shuffle, filter or batch the samples, and then nothing would say which of the
stream's items holds the damage. Where ranks must stay in step, a good sample is given twice.
"""

import contextlib
import copy
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sureload import _patches
from sureload._decoders import FAULTS
from sureload._errors import bad_sample, is_no_fault_of_a_sample
from sureload._findings import Finding, StreamCall, Try, current
from sureload.torch._judging import leaves
from sureload.torch._judging.trial import member_in

_MOST_IN_A_ROW = 32
"""The policy hears of sifted samples only with the next item, which might never come."""


def _sifting_call() -> StreamCall | None:
    call = current.stream_call
    return None if call is None or call.sifts == "no" else call


def _take_damage(call: StreamCall | None, before: int) -> list[Finding]:
    faults = call.damaged[before:] if call else []
    if call:
        del call.damaged[before:]
    return faults


def _without(faults: list[Finding], others: list[Finding]) -> list[Finding]:
    return [fault for fault in faults if all(fault is not other for other in others)]


def _sift(judged: Iterator[tuple[Any, list[Finding], str]]) -> Iterator[Any]:
    """Takes each sample with its faults and its name."""
    owed, in_a_row, last_good = 0, 0, None
    for sample, faults, name in judged:
        in_a_row = in_a_row + 1 if faults else 0
        if in_a_row >= _MOST_IN_A_ROW:
            raise bad_sample(faults[0])
        if (call := _sifting_call()) is not None and faults:
            call.sifted.append(Try(name=name, rejections=faults[:1]))
            owed += call.sifts == "repeat"
            continue
        if call is not None and call.sifts == "repeat":
            last_good = leaves.copy_values(sample)
        for _ in range(owed):
            yield leaves.copy_values(last_good)
        owed = 0
        yield sample
    for _ in range(owed if last_good is not None else 0):
        yield leaves.copy_values(last_good)


@contextlib.contextmanager
def _giving_damage(call: StreamCall | None) -> Iterator[None]:
    """Even in a stream that reads ahead, since the sample goes no further than this stage."""
    before = call is not None and call.gives_damage
    try:
        if call is not None:
            call.gives_damage = True
        yield
    finally:
        if call is not None:
            call.gives_damage = before


@_patches.wrapping("filters._decode", "filters._map", "filters._map_dict", "filters._map_tuple")
def _webdataset_stage(
    stock: Callable[..., Any], data: Iterable[Any], *rest: Any, **options: Any
) -> Iterator[Any]:
    """Each of these stages turns one sample into one, or into none."""
    name, before, giving = "", 0, contextlib.ExitStack()

    def inputs() -> Iterator[Any]:
        nonlocal name, before
        for sample in data:
            if (call := _sifting_call()) is not None:
                name = member_in(sample) or ""
                before = len(call.damaged)
                giving.enter_context(_giving_damage(call))
            yield sample
            giving.close()

    def judged() -> Iterator[tuple[Any, list[Finding], str]]:
        with giving:
            for sample in stock(inputs(), *rest, **options):
                giving.close()
                yield sample, _take_damage(_sifting_call(), before), name

    yield from _sift(judged())


@_patches.wrapping("FormattedExamplesIterable.__iter__")
def _hugging_face_decoding(stock: Callable[..., Any], stage: Any) -> Iterator[Any]:
    """It may decode many rows at once, so the damaged images carry a mark."""

    def judged() -> Iterator[tuple[Any, list[Finding], str]]:
        pairs, waiting = stock(stage), list[Finding]()
        keeps_marks = stage.ex_iterable.iter_arrow and not (
            stage.formatting and stage.formatting.format_type
        )
        while True:
            with _giving_damage(call := _sifting_call()):
                if (pair := next(pairs, None)) is None:
                    return
            if call and keeps_marks:
                waiting += _without(call.damaged, _without(call.damaged, call.marked))
            found = (
                leaves.TYPES.leaves(pair[1]).values() if call and (call.damaged or waiting) else ()
            )
            faults = [
                f for leaf in found if leaves.is_image(leaf) for f in getattr(leaf, FAULTS, ())
            ]
            if call and (faults or waiting):
                call.damaged = _without(call.damaged, faults + waiting)
                waiting = _without(waiting, faults)
            yield pair, faults, ""

    yield from _sift(judged()) if _sifting_call() else stock(stage)


@_patches.wrapping("MappedExamplesIterable.__iter__")
def _hugging_face_map(stock: Callable[..., Any], stage: Any) -> Iterator[Any]:
    """An error of the user's function costs its row too."""
    function, faults, in_a_row = stage.function, list[Finding](), 0

    def apply(*arguments: Any, **options: Any) -> Any:
        nonlocal in_a_row
        before = len(call.damaged) if (call := _sifting_call()) else 0
        try:
            with _giving_damage(call):
                result, in_a_row = function(*arguments, **options), 0
        except Exception as error:
            in_a_row += 1
            if call is None or is_no_fault_of_a_sample(error) or in_a_row >= _MOST_IN_A_ROW:
                raise
            message, result = f"{type(error).__name__}: {error}", {}
            call.damaged.append(Finding("exception", message, traceback=traceback.format_exc()))
        faults[:] = _take_damage(call, before)
        return result

    by_row = type(stage).__name__ == "MappedExamplesIterable" and not stage.batched
    by_row &= not (
        inspect.iscoroutinefunction(function) or (stage.formatting and stage.formatting.is_table)
    )
    if not by_row or _sifting_call() is None:
        yield from stock(stage)
        return
    # The copy shares the stage's state.
    (twin := copy.copy(stage)).function = apply
    yield from _sift((pair, faults[:], "") for pair in stock(twin))
