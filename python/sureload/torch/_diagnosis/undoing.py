"""Puts back all that a run of the step has changed."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from sureload._stock_torch import generators
from sureload._stock_torch.operations import Operation, memory_of, tensors_in
from sureload.torch._diagnosis import variables

_DEEPEST_GENERATOR, _DEEPEST_CONTAINER = 2, 3


def held_by(step: Any, depth: int = 2) -> Iterator[Any]:
    """What a callable refers to, and so may change though it never calls it."""
    yield step
    inner: list[Any] = []
    if isinstance(step, functools.partial):
        inner = [step.func, *step.args, *step.keywords.values()]
    elif inspect.isfunction(step) or inspect.ismethod(step):
        with contextlib.suppress(ValueError):  # A variable of its closure has no value yet.
            known = inspect.getclosurevars(step)
            inner = [*known.nonlocals.values(), *known.globals.values()]
        inner.append(getattr(step, "__self__", None))
    elif not isinstance(step, type) and not inspect.ismodule(step):
        attributes = getattr(step, "__dict__", {}).values()
        inner = [each for each in attributes if isinstance(each, torch.nn.Module)]
    for each in inner if depth else ():
        yield from held_by(each, depth - 1)


def _put_back(tensor: torch.Tensor, data: torch.Tensor, grad: Any, requires_grad: bool) -> None:
    is_plain = type(data) is torch.Tensor and data.layout == torch.strided and not data.is_meta
    if is_plain and (tensor.data_ptr(), tensor.shape) != (data.data_ptr(), data.shape):
        tensor.data = data
    if tensor.is_leaf and tensor.requires_grad != requires_grad:
        tensor.requires_grad = requires_grad
    if tensor.is_leaf and tensor.grad is not grad:
        tensor.grad = grad


class Undo:
    """Nothing is copied ahead. A tensor is saved when an operation is about to write it, so a large
    model costs no memory, and one that `diagnose` was not told of is put back all the same."""

    def __init__(self, held: Iterable[Any]) -> None:
        self._held = list(held)
        self._stack = contextlib.ExitStack()
        self._modules: dict[int, torch.nn.Module] = {}
        self._new: set[tuple[torch.device, int]] = set()
        self._saved: set[tuple[Any, ...]] = set()

    def __enter__(self) -> "Undo":
        self._stack.enter_context(generators.untouched())
        self._stack.callback(generators.torch_restorer())
        self._keep_generators(self._held)
        for restore in variables.restorers(self._held):
            self._stack.callback(restore)
        for each in self._held:
            if isinstance(each, torch.nn.Module):
                self.keep(each)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _keep_generators(self, holders: Iterable[Any]) -> None:
        others = (each for each in holders if not isinstance(each, torch.nn.Module))
        for restore in generators.restorers(others, _DEEPEST_GENERATOR):
            self._stack.callback(restore)

    def _keep_values(self, value: Any, depth: int) -> None:
        if type(value) is np.ndarray and value.flags.writeable:
            self._stack.callback(np.copyto, value, value.copy())
        elif type(value) in variables.CONTAINERS and depth:
            self._stack.callback(variables.refill, value, copy.copy(value))
            for item in value.values() if isinstance(value, dict) else value:
                self._keep_values(item, depth - 1)

    def knows(self, module: torch.nn.Module) -> bool:
        return id(module) in self._modules

    def keep(self, outer: torch.nn.Module) -> None:
        """Saves the attributes of a module and those within it, before it first runs."""
        for module in outer.modules():
            if self.knows(module):
                continue
            self._modules[id(module)], attributes = module, vars(module)
            self._keep_values(attributes, _DEEPEST_CONTAINER)
            self._keep_generators(attributes.values())
            # No operation shows `weight.data = ...`, which is how many keep a moving average.
            for own in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                if not torch.nn.parameter.is_lazy(own):
                    grad = own.grad if own.is_leaf else None
                    self._stack.callback(_put_back, own, own.data, grad, own.requires_grad)

    def observe(self, operation: Operation, run: Callable[[], Any]) -> Any:
        for tensor in operation.written:
            self.save(tensor)
        for each in operation.arguments:
            if isinstance(each, torch.Generator):
                self._stack.callback(each.set_state, each.get_state())
        result = run()
        if not operation.is_view:
            given = {memory_of(tensor) for tensor in tensors_in(operation.arguments)}
            made = tensors_in(result if isinstance(result, tuple) else [result])
            self._new |= {memory_of(tensor) for tensor in made} - given
        return result

    def save(self, tensor: torch.Tensor) -> None:
        memory = memory_of(tensor)
        strided = tensor.layout == torch.strided and not tensor.is_nested
        part = (tensor.storage_offset(), tensor.shape, tensor.stride()) if strided else ()
        if memory not in self._new and (memory, *part) not in self._saved:
            self._saved.add((memory, *part))
            self._stack.callback(_write_back, tensor.data, tensor.detach().clone())


def _write_back(alias: torch.Tensor, values: torch.Tensor) -> None:
    """`.data` has a version of its own, so a graph that has saved the tensor sees no change."""
    with torch.inference_mode(alias.is_inference()), torch.no_grad():
        alias.data.copy_(values)
