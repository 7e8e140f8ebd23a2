"""Follows each NaN and Inf of a step from the operation that made it.

The first value that is not finite is often no fault, like the -Inf of an attention mask or a NaN
that `where` drops. So each tensor carries the origin of its bad values, and only the origin that
reaches the loss or a gradient is reported.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from sureload._explaining.label import callers, line_of
from sureload._stock_torch import operations
from sureload._stock_torch.operations import Operation, memory_of, tensors_in
from sureload.torch._diagnosis import tree
from sureload.torch._diagnosis.finiteness import floats_of, holds_nan, is_finite
from sureload.torch._diagnosis.float32 import HALVES

_MOST_ROWS = 1 << 16
_SWOLLEN = 1e10
_EMPTY = "an empty tensor"
_FIELD = "the batch's field"
_NUMBER = "a Python number"
_WHOLE = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


class Site(NamedTuple):
    """Where an operation of the forward pass ran."""

    operation: str = ""
    line: str = ""
    module: str | None = None
    """The name of the innermost running module of the model."""
    kind: str = ""
    """The class of that module or, outside the model, of any that was running."""


@dataclasses.dataclass(eq=False)
class Origin:
    number: int
    site: Site
    value: str
    """NaN, Inf or -Inf."""
    dtype: torch.dtype
    in_backward: bool = False
    held_by: str = ""
    """If the step did not make it, the tensor that it came in, as in "the weight fc.bias"."""
    is_weight: bool = False
    is_kept: bool = False
    """It came in neither the weights nor the batch, but in what the step keeps between its runs."""
    is_mask: bool = False
    """An Inf that was put there on purpose."""
    inputs: str = ""
    """What was odd about those of the operation, if anything."""
    is_learned: bool = False
    """The operation's inputs depend on the weights. Of a quotient, only the divisor counts."""
    is_swollen: bool = False
    """Those inputs are larger than any value of the batch by many orders of magnitude."""
    first_module: str | None = None
    """The first whose output or gradient held it."""
    rows: list[bool] = dataclasses.field(default_factory=list)
    """For each index of the first axis, whether it held a bad value."""

    @property
    def is_in_batch(self) -> bool:
        return self.held_by.startswith(_FIELD)

    @property
    def may_be_overflow(self) -> bool:
        return not self.held_by and self.inputs != _EMPTY


def _value_in(tensor: torch.Tensor) -> str:
    values = floats_of(tensor)
    assert values is not None
    if holds_nan(values):
        return "NaN"
    return "Inf" if values.is_complex() or values.isposinf().any() else "-Inf"


def _about_inputs(operation: Operation) -> str:
    """For an operation that has made a bad value of finite ones."""
    if any(not tensor.is_nested and not tensor.numel() for tensor in operation.read):
        return _EMPTY
    floats = (each.double() if each.dtype in _WHOLE else each for each in operation.read)
    found = [v for v in map(floats_of, floats) if v is not None and not v.is_complex()]
    ends = [(f"{float(v.min()):.4g}", f"{float(v.max()):.4g}") for v in found[:3]]
    ranges = [" to ".join(dict.fromkeys(each)) for each in ends]
    tensors = "tensors" if len(ranges) > 1 else "a tensor"
    return f"{tensors} of {', and of '.join(ranges)}" if ranges else ""


def _largest(tensors: Iterable[torch.Tensor]) -> float:
    """The size of the largest finite value, and at least 1."""
    floats = (floats_of(each.double() if each.dtype in _WHOLE else each) for each in tensors)
    sizes = (values.abs().nan_to_num(0, 0).max() for values in floats if values is not None)
    return max([1.0, *map(float, sizes)])


class Origins:
    """Watches one run of a step."""

    def __init__(
        self, model: torch.nn.Module | None, batch: Any, watched: Origin | None = None
    ) -> None:
        """It notes how large a typical row gets where the `watched` origin of another run was."""
        self._watched, self.largest = watched, 0.0
        self._names = (
            {id(module): name for name, module in model.named_modules()}
            if model is not None
            else {}
        )
        self._running: list[torch.nn.Module] = []
        self._sites: dict[int, Site] = {}
        """By the number of the autograd node, in rising order."""
        self._origins: dict[tuple[torch.device, int], Origin] = {}
        self._holders: dict[tuple[torch.device, int], str] = {}
        self._count = 0
        self._in_backward: Site | None = None
        self.newest: Origin | None = None
        self.kept: list[tuple[str, torch.Tensor | None]] = []
        """All that the step has read that was not finite beforehand, but for weights and the batch.
        A Python number has no tensor."""
        self.half: torch.dtype | None = None
        """The half precision that the step used, if any."""
        given = tensors_in(leaf for _, leaf in tree.named_leaves(batch))
        self._given, self._largest_given = set(map(memory_of, given)), _largest(given)
        self.ignores_batch = bool(given)
        """No operation has had one of the batch's tensors."""
        self._name_tensors(tree.named_leaves(batch), _FIELD)
        if model is not None:
            self._name_tensors(model.named_buffers(), "the buffer")
            self._name_tensors(model.named_parameters(), "the weight")

    def _name_tensors(self, named: Iterable[tuple[str, Any]], kind: str) -> None:
        for name, tensor in named:
            if isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor):
                self._holders[memory_of(tensor)] = f"{kind} {name}"

    def enter(self, module: torch.nn.Module) -> None:
        self._running.append(module)
        if id(module) not in self._names:
            with operations.unobserved():
                kind = f"the {type(module).__name__}'s buffer"
                self._name_tensors(module.named_buffers(recurse=False), kind)

    def leave(self, module: torch.nn.Module, output: Any) -> None:
        # Those within it may have raised an error that it caught.
        while self._running and self._running.pop() is not module:
            pass
        if (name := self._names.get(id(module))) is not None and self._origins:
            for _, tensor in tree.named_leaves(output):
                origin = self._origins.get(memory_of(tensor)) if torch.is_tensor(tensor) else None
                if origin and origin.first_module is None and not is_finite(tensor):
                    origin.first_module = name

    def site(self, operation: str = "", line: str = "") -> Site:
        """Where the step is now, or was when it raised."""
        if self._in_backward is not None:
            return self._in_backward
        named = [module for module in self._running if id(module) in self._names]
        module = next(reversed(named or self._running), None)
        kind = "" if module is None else type(module).__name__
        return Site(operation, line, self._names.get(id(module)), kind)

    def _site_of(self, operation: Operation) -> Site:
        if (node := operations.running_node()) is None:
            self._in_backward = None
            frames = callers(1)
            site = self.site(operation.name, line_of(*frames[0]) if frames else "")
            self._sites.setdefault(operations.newest_node(), site)
            return site
        if node not in self._sites:
            # Writing to a view makes nodes after the operation has run.
            nodes = list(self._sites)
            self._in_backward = self._sites[nodes[max(bisect.bisect(nodes, node) - 1, 0)]]
        else:
            self._in_backward = self._sites[node]
        return self._in_backward

    def _new(self, site: Site, tensor: torch.Tensor, **more: Any) -> Origin:
        self._count += 1
        in_backward = self._in_backward is not None
        self.newest = Origin(
            self._count, site, _value_in(tensor), tensor.dtype, in_backward, **more
        )
        values = floats_of(tensor)
        if values is not None and values.ndim and len(values) <= _MOST_ROWS:
            self.newest.rows = (~values.isfinite()).reshape(len(values), -1).any(1).tolist()
        return self.newest

    def _carried_by(self, tensors: list[torch.Tensor], site: Site) -> list[Origin]:
        found = []
        for tensor in (each for each in tensors if not is_finite(each)):
            if (memory := memory_of(tensor)) not in self._origins:
                holder = self._holders.get(memory, "")
                is_weight = isinstance(tensor, torch.nn.Parameter) or "the weight" in holder
                holder = holder or ("a weight" if is_weight else "a tensor from outside the step")
                origin = self._new(site, tensor, held_by=holder, is_weight=is_weight)
                origin.is_mask = origin.value == "-Inf" and not is_weight
                if not (is_weight or origin.is_mask or origin.is_in_batch):
                    origin.is_kept = True
                    self.kept.append((holder, tensor.detach()))
                self._origins[memory] = origin
            found.append(self._origins[memory])
        return found

    def observe(self, operation: Operation, run: Callable[[], Any]) -> Any:
        site = self._site_of(operation)
        given = {memory_of(tensor) for tensor in tensors_in(operation.arguments)}
        self.ignores_batch &= given.isdisjoint(self._given)
        if operation.is_view:
            return run()
        # What is changed in place cannot be looked at afterwards.
        before = self._look_at(operation, site) if operation.written else None
        result = run()
        for tensor in tensors_in(result if isinstance(result, tuple) else [result]):
            self.half = tensor.dtype if tensor.dtype in HALVES else self.half
            if (memory := memory_of(tensor)) not in given:
                self._origins.pop(memory, None)
                self._holders.pop(memory, None)
            if "empty" in operation.name:
                continue
            if is_finite(tensor):
                self._measure(site, tensor)
                continue
            carried, inputs = before = before or self._look_at(operation, site)
            origin = self._origins[memory] = self._choose(operation, site, tensor, carried, inputs)
            if self._in_backward is not None and origin.first_module is None:
                origin.first_module = site.module
        return result

    def _measure(self, site: Site, tensor: torch.Tensor) -> None:
        watched, in_backward = self._watched, self._in_backward is not None
        place = site, in_backward, tensor.dtype
        is_there = watched and (watched.site, watched.in_backward, watched.dtype) == place
        if is_there and (values := floats_of(tensor)) is not None:
            # A few large rows are other odd samples, and no sign that the model has diverged.
            rows = values.abs().reshape(len(values) if values.ndim else 1, -1).amax(1)
            self.largest = max(self.largest, float(rows.float().median()))

    def _look_at(self, operation: Operation, site: Site) -> tuple[list[Origin], str]:
        carried = self._carried_by(operation.read, site)
        return carried, "values that were masked with Inf" if carried else _about_inputs(operation)

    def _choose(
        self, operation: Operation, site: Site, made: Any, carried: list[Origin], inputs: str
    ) -> Origin:
        numbers = [each for each in operation.arguments if isinstance(each, float)]
        if is_given_nan := any(map(math.isnan, numbers)):
            self.kept.append((_NUMBER, None))
        faults = [origin for origin in carried if not origin.is_mask]
        if faults or (carried and not holds_nan(made)):
            return min(faults or carried, key=lambda origin: origin.number)
        if is_given_nan:
            return self._new(site, made, held_by=_NUMBER, is_kept=True)
        is_mask = any(map(math.isinf, numbers)) and not holds_nan(made)
        deciding = operation.read[-1:] if operation.name.strip("_") == "div" else operation.read
        learned = [] if carried else [tensor for tensor in deciding if tensor.requires_grad]
        origin = self._new(site, made, inputs=inputs, is_mask=is_mask, is_learned=bool(learned))
        origin.is_swollen = _largest(learned) > _SWOLLEN * self._largest_given
        return origin

    def of(self, tensors: list[torch.Tensor]) -> Origin | None:
        """The earliest origin of their bad values."""
        carried = self._carried_by(tensors, Site())
        return min(carried, key=lambda origin: origin.number, default=None)
