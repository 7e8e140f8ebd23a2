"""Names the places of a sample that is a tuple, from the Dataset's `return image, depth`."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils import data

from sureload.torch._judging.classes import within_subsets


def _given(node: ast.AST) -> Iterator[ast.expr]:
    """What a function returns or yields, leaving out the functions within it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return | ast.Yield) and child.value is not None:
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from _given(child)


def _name_in(node: ast.expr, variables: set[str]) -> str:
    """Gives "depth" for `depth`, `self.depth[i]`, `row["depth"]` or `scale(depth)`."""
    match node:
        case ast.Name(name):
            return name if name in variables else ""
        case ast.Subscript(slice=ast.Constant(str(key))):
            return key
        case ast.Attribute(ast.Name("self"), name):
            return name
        case ast.Subscript(inner) | ast.Attribute(inner) | ast.BinOp(inner) | ast.UnaryOp(_, inner):
            return _name_in(inner, variables)
        case ast.Call(ast.Attribute(ast.Name("self"), method), arguments):
            return (_name_in(arguments[0], variables) if arguments else "") or method
        case ast.Call(function, arguments):
            first = _name_in(arguments[0], variables) if arguments else ""
            return _name_in(function, variables) or first
    return ""


@functools.lru_cache(maxsize=64)
def _names_in(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return ()  # It has no source, as in an extension or at the prompt.
    variables = {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    found = []
    for value in _given(tree):
        if isinstance(value, ast.Tuple | ast.List):
            if any(isinstance(item, ast.Starred) for item in value.elts):
                return ()
            # The index names a field only where it is the field.
            found.append(
                [i.id if isinstance(i, ast.Name) else _name_in(i, variables) for i in value.elts]
            )
    return _agreed(found)


def _agreed(found: list[Any]) -> tuple[str, ...]:
    places = range(max(map(len, found), default=0))
    names = [{each[place] for each in found if place < len(each)} - {""} for place in places]
    agreed = tuple(own.pop() if len(own) == 1 else "" for own in names)
    return agreed if any(agreed) else ()


def tuple_names(dataset: Any) -> tuple[str, ...]:
    """With "" for a place that has none. They serve only for messages."""
    dataset = within_subsets(dataset)
    kind = type(dataset)
    if kind is data.TensorDataset:
        return tuple(f"tensors[{place}]" for place in range(len(dataset.tensors)))
    if kind in (data.ConcatDataset, data.ChainDataset) and isinstance(dataset.datasets, list):
        return _agreed([tuple_names(part) for part in dataset.datasets])
    method = "__iter__" if isinstance(dataset, data.IterableDataset) else "__getitem__"
    function = getattr(kind, method, None)
    return _names_in(function) if inspect.isfunction(function) else ()
