"""Runs the user's step once more, and says how it ended."""

import contextlib
import dataclasses
import enum
import math
import numbers
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.utils.checkpoint
from torch.nn.modules import module as modules

from sureload import _patches
from sureload._errors import SpecError
from sureload._explaining.label import is_plumbing, line_of
from sureload._stock_torch import generators, operations
from sureload.torch._diagnosis import alone
from sureload.torch._diagnosis.finiteness import is_finite, norm_overflows
from sureload.torch._diagnosis.float32 import Float32
from sureload.torch._diagnosis.origins import Origin, Origins, Site
from sureload.torch._diagnosis.undoing import Undo, held_by

Step = Callable[[Any], Any]
_LONGEST_ERROR = 200


class Ending(enum.Enum):
    PASSED = enum.auto()
    RAISED = enum.auto()
    BAD_LOSS = enum.auto()
    BAD_GRADIENT = enum.auto()


@dataclasses.dataclass
class Outcome:
    ending: Ending
    error: Exception | None = None
    path: tuple[Any, ...] = ()
    """The error's type and the lines that led to it, which tell it from another."""
    site: Site = dataclasses.field(default_factory=Site)
    """Of the error."""
    origin: Origin | None = None
    module: str | None = None
    """These three are known only of a run that was traced."""
    ended_at_backward: bool = False
    norm_overflows: bool = False
    """Each gradient is finite, but the sum of their squares is not, in float32."""


def error_words(error: BaseException | None) -> str:
    text = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text[:_LONGEST_ERROR]}{'...' * (len(text) > _LONGEST_ERROR)}"


class _ReachedBackward(BaseException):
    """Ends a step at its own call of `backward`, and so before its optimizer's step."""


@_patches.wrapping("autograd.backward")
def _end_at_backward(stock: Any, tensors: Any, *arguments: Any, **options: Any) -> None:
    if operations.running_node() is not None:
        return stock(tensors, *arguments, **options)  # type: ignore[no-any-return]
    raise _ReachedBackward(operations.tensors_in([tensors]))


@_patches.wrapping("Optimizer.zero_grad", "LRScheduler.step")
def _leave_out(stock: Any, *arguments: Any, **options: Any) -> None:
    """A step may call these before its backward pass."""


@_patches.wrapping("GradScaler.scale")
def _leave_unscaled(stock: Any, scaler: Any, outputs: Any) -> Any:
    """A scaled gradient overflows by design."""
    return outputs


@_patches.wrapping("CheckpointFunction.apply")
def _checkpoint(stock: Any, function: Any, keeps_draws: bool, *arguments: Any) -> Any:
    """The reentrant kind would store gradients."""
    return torch.utils.checkpoint.checkpoint(
        function, *arguments, use_reentrant=False, preserve_rng_state=keeps_draws
    )


def _draws() -> bytes:
    with operations.unobserved():
        return generators.snapshot()


def _loss_in(result: Any) -> torch.Tensor | float | None:
    if isinstance(result, Mapping):
        result = result.get("loss")
    elif isinstance(result, tuple | list) and result:
        result = result[0]
    if isinstance(result, numbers.Real):
        return float(result)
    return result if isinstance(result, torch.Tensor) else None


def _raised(error: Exception, origins: Origins | None) -> Outcome:
    frames = list(traceback.walk_tb(error.__traceback__))
    ours = ("sureload.", "torch._", "torch.overrides")
    theirs = [each for each in frames if not each[0].f_globals.get("__name__", "").startswith(ours)]
    path = (type(error), *((frame.f_code, line) for frame, line in theirs))
    lines = [line_of(*each) for each in frames if not is_plumbing(each[0])] or [""]
    site = origins.site(line=lines[-1]) if origins else Site()
    traceback.clear_frames(error.__traceback__)  # They hold the activations.
    return Outcome(Ending.RAISED, error, path, site, module=site.module)


class Rerun:
    """Each run starts from the same weights, buffers and draws, and leaves them so."""

    def __init__(self, step: Step, model: torch.nn.Module | None) -> None:
        self._step = step
        self._held = [model, *held_by(step)]
        self.count = 0
        self.draws = False
        """Whether the step has been seen to draw random numbers from the global generators."""
        self.mended: list[torch.Tensor] = []
        """For the time of each run, these hold 1 in place of NaN and Inf."""

    @contextlib.contextmanager
    def _isolated(self, origins: Origins | None) -> Iterator[None]:
        thread = threading.get_ident()

        def is_of_the_forward_pass() -> bool:
            return threading.get_ident() == thread and operations.running_node() is None

        def enter(module: torch.nn.Module, inputs: Any) -> None:
            if is_of_the_forward_pass():
                with operations.unobserved():
                    if not undo.knows(module):
                        alone.refuse_sharded(module)
                        undo.keep(module)
                if origins:
                    origins.enter(module)

        def leave(module: torch.nn.Module, inputs: Any, output: Any) -> None:
            if origins and is_of_the_forward_pass():
                with operations.unobserved():
                    origins.leave(module, output)

        for each in self._held:
            if isinstance(each, torch.nn.Module):
                alone.refuse_sharded(each)
        with (
            warnings.catch_warnings(),
            Undo(self._held) as undo,
            modules.register_module_forward_pre_hook(enter),
            modules.register_module_forward_hook(leave),
            operations.observed(
                alone.refuse_collectives, undo.observe, *([origins.observe] if origins else [])
            ),
            _patches.during(_patches.How.WHILE_DIAGNOSING),
        ):
            warnings.simplefilter("ignore")  # The real step has given them.
            for tensor in self.mended:
                with operations.unobserved(), torch.inference_mode(tensor.is_inference()):
                    undo.save(tensor)
                    tensor.data.nan_to_num_(1, 1, -math.inf)
            yield

    def run(
        self,
        batch: Any,
        origins: Origins | None = None,
        *,
        backward: bool = True,
        float32: bool = False,
        seed: int | None = None,
    ) -> Outcome:
        """The step may change `batch`. With `seed`, it has other draws. Raises NeedsOtherRanks."""
        self.count += 1
        with self._isolated(origins), Float32() if float32 else contextlib.nullcontext():
            if seed is not None:
                generators.seed_devices_too(seed)
            before = _draws()
            try:
                try:
                    loss = _loss_in(result := self._step(batch))
                    losses = [loss] if isinstance(loss, torch.Tensor) else []
                except _ReachedBackward as reached:
                    outcome = _judge(reached.args[0], 0.0, origins, backward)
                    return dataclasses.replace(outcome, ended_at_backward=True)
                finally:
                    self.draws |= _draws() != before
                if loss is not None:
                    return _judge(losses, loss, origins, backward)
            except Exception as error:
                return _raised(error, origins)
        raise SpecError(
            "diagnose needs a step that returns its loss, or calls backward() on it, but this "
            f"one returned {'None' if result is None else f'a {type(result).__name__}'}"
        )


def _judge(
    losses: list[torch.Tensor], loss: Any, origins: Origins | None, backward: bool
) -> Outcome:
    with operations.unobserved():
        bad = not all(map(is_finite, losses)) or (type(loss) is float and not math.isfinite(loss))
        origin = (origins.of(losses) or origins.newest) if origins and bad else None
    outcome = Outcome(Ending.BAD_LOSS if bad else Ending.PASSED, origin=origin)
    outcome.module = origin.first_module if origin else None
    if not backward or (bad and (origins is None or outcome.module is not None)):
        return outcome
    found = operations.gradients(losses)
    with operations.unobserved():
        if not all(map(is_finite, found)):
            later = origins.of(found) if origins else None
            outcome.module = later.first_module if later else None
            if not bad:
                outcome.ending, outcome.origin = Ending.BAD_GRADIENT, later
        elif origins:
            outcome.norm_overflows = norm_overflows(found)
    return outcome
