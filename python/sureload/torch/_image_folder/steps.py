"""Translates torchvision's transforms, of both generations, into a field's native steps."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sureload._errors import SpecError
from sureload._spec import Source
from sureload.torch._image_folder.obstacles import Obstacle
from sureload.torch._image_folder.transforms import is_v2, name_if_understood

Step = str | dict[str, Any]

_PILLOWS_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def _refusal(transform: Any, name: str, why: str = "") -> Obstacle:
    return Obstacle(f"{type(transform).__name__} has {name}={getattr(transform, name)!r}{why}")


def _require(transform: Any, **expected: Any) -> None:
    for name, value in expected.items():
        if getattr(transform, name) != value:
            raise _refusal(transform, name)


def _given(transform: Any, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(transform, name)) is not None}


def _require_valid(transform: Any, steps: list[Step]) -> None:
    """Asks the spec's parser, which knows the ranges. `steps` end with those of `transform`."""
    try:
        Source({"fields": {"0": {"path": "{path}", "transform": steps}}}, None, None).spec()
    except SpecError as error:
        raise Obstacle(
            f"{type(transform).__name__} does not fit its native step: {error}"
        ) from None


_PLAIN: dict[str, Callable[[Any], Step]] = {
    "RandomHorizontalFlip": lambda t: {"hflip": t.p},
    "RandomVerticalFlip": lambda t: {"vflip": t.p},
}
_ON_COLORS: dict[str, Callable[[Any], Step]] = {
    "ColorJitter": lambda t: {
        "color_jitter": _given(t, "brightness", "contrast", "saturation", "hue")
    },
    "RandomGrayscale": lambda t: {"grayscale": t.p},
    "GaussianBlur": lambda t: {"gaussian_blur": _given(t, "kernel_size", "sigma")},
}


@dataclasses.dataclass
class _Translator:
    """Pixels stay uint8 and [H, W, C] for as long as they can, so ToTensor takes effect late."""

    is_tensor: bool = False
    scaled: bool = False
    """torchvision's values run from 0 to 1 by now."""
    widened_by: str = ""
    """The transform for which ours became floats too."""
    channels: int = 3
    backgrounds: set[float] = dataclasses.field(default_factory=set)

    def chain(self, transforms: Sequence[Any], optional: bool = False) -> list[Step]:
        steps: list[Step] = []
        for transform in transforms:
            steps += self._steps(transform, optional)
            _require_valid(transform, steps)
        return steps

    def _steps(self, transform: Any, optional: bool) -> list[Step]:
        name = name_if_understood(transform)
        if name == "Compose":
            return self.chain(transform.transforms, optional)
        if name == "RandomApply":
            inner = self.chain(transform.transforms, optional=True)
            return [{"random_apply": {"p": transform.p, "steps": inner}}]
        if name in _PLAIN:
            return [_PLAIN[name](transform)]
        for translate in (self._geometric, self._on_colors):
            if (steps := translate(name, transform)) is not None:
                return steps
        if optional:
            raise Obstacle(f"{name} has no native step within RandomApply")
        return self._on_values(name, transform)

    def _for_each_channel(self, t: Any, name: str, value: Any) -> list[float]:
        """One number, or one for each channel."""
        values = (
            list(value)
            if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            else [value]
        )
        values = [each.tolist() if hasattr(each, "tolist") else each for each in values]
        if not all(isinstance(each, numbers.Real) for each in values):
            raise _refusal(t, name)
        if len(values) not in (1, self.channels):
            kind = "gray" if self.channels == 1 else "RGB"
            raise _refusal(t, name, f", but the image is {kind} by then")
        return values

    def _levels(self, t: Any, name: str, values: list[float]) -> list[float]:
        """As uint8 holds them."""
        if self.scaled and not self.widened_by and all(0 <= value <= 1 for value in values):
            return [round(255 * value) for value in values]
        if (self.widened_by or not self.scaled) and all(value in range(256) for value in values):
            return values
        raise _refusal(t, name, ", which is no level of an 8-bit image")

    def _fill(self, t: Any) -> list[float]:
        fill = getattr(t, "fill", None)
        if hasattr(t, "_fill"):
            if list(t._fill) != ["others"]:
                raise Obstacle(f"{type(t).__name__} has a fill for each type")
            fill = t._fill["others"]
        return self._levels(
            t, "fill", self._for_each_channel(t, "fill", 0 if fill is None else fill)
        )

    def _pads_with(self, t: Any) -> None:
        self.backgrounds.update(self._fill(t))
        if len(self.backgrounds) > 1:
            raise Obstacle(f"{type(t).__name__} brings a second value of fill")

    def _interpolation(self, t: Any, resizes: bool = False) -> dict[str, str]:
        mode = getattr(t.interpolation, "value", t.interpolation)
        mode = _PILLOWS_FILTERS.get(mode, mode)
        if resizes and self.is_tensor:
            if mode == "nearest":
                why = ", which on tensors is half a pixel off; use NEAREST_EXACT"
                raise Obstacle(f"{type(t).__name__} has interpolation='nearest'{why}")
            if mode != "nearest-exact" and not t.antialias:
                raise _refusal(t, "antialias")
        if mode not in ("nearest", "nearest-exact", "bilinear", "bicubic"):
            raise Obstacle(f"{type(t).__name__} has interpolation={mode!r}")
        return {"interpolation": mode.removesuffix("-exact")}

    def _resizing(self, t: Any, step: str, *names: str) -> list[Step]:
        options = _given(t, *names) | self._interpolation(t, resizes=True)
        # On floats, this filter's overshoot is kept.
        overshoots = options["interpolation"] == "bicubic"
        before = self._widen(f"a bicubic {type(t).__name__} of floats") if overshoots else []
        return [*before, {step: options}]

    def _geometric(self, name: str, t: Any) -> list[Step] | None:
        match name:
            case "Resize":
                _require(t, max_size=None)
                return self._resizing(t, "resize", "size")
            case "RandomResizedCrop":
                return self._resizing(t, "random_resized_crop", "size", "scale", "ratio")
            case "CenterCrop":
                self._pads_with(t)
                return [{"center_crop": t.size}]
            case "Pad":
                _require(t, padding_mode="constant")
                self._pads_with(t)
                return [{"pad": t.padding}]
            case "RandomCrop":
                crop: Step = {"random_crop": {"size": t.size, "pad": t.pad_if_needed}}
                if t.padding is not None or t.pad_if_needed:
                    _require(t, padding_mode="constant")
                    self._pads_with(t)
                sides = t.padding
                if sides is not None and is_v2(t):
                    sides = [sides[0], sides[2], sides[1], sides[3]]
                return [crop] if sides is None else [{"pad": sides}, crop]
            case "RandomRotation":
                _require(t, expand=False, center=None)
                self._pads_with(t)
                return [{"rotate": {"degrees": t.degrees} | self._interpolation(t)}]
            case "RandomAffine":
                _require(t, center=None)
                self._pads_with(t)
                options = _given(t, "degrees", "translate", "scale", "shear")
                return [{"affine": options | self._interpolation(t)}]
        return None

    def _on_colors(self, name: str, t: Any) -> list[Step] | None:
        step: Step
        if name in _ON_COLORS:
            step = _ON_COLORS[name](t)
        elif name == "Grayscale":
            before, self.channels = self.channels, t.num_output_channels
            if (before, self.channels) == (1, 3) and self.is_tensor and not is_v2(t):
                raise _refusal(t, "num_output_channels", ", which v1 ignores on a gray tensor")
            changed: Step = {"grayscale": {"num_output_channels": self.channels}}
            step = "grayscale" if self.channels == before else changed
        elif name == "RGB":
            if self.channels == 3:
                return []
            self.channels, step = 3, {"grayscale": {"num_output_channels": 3}}
        elif name == "RandomSolarize":
            threshold = t.threshold * (255 if self.scaled else 1)
            step = {"solarize": {"threshold": threshold, "p": t.p}}
        elif name in ("RandAugment", "TrivialAugmentWide"):
            options = {"fill": self._fill(t), "num_magnitude_bins": t.num_magnitude_bins}
            options |= self._interpolation(t)
            if name == "RandAugment":
                step = {"rand_augment": options | _given(t, "num_ops", "magnitude")}
            else:
                step = {"trivial_augment": options}
        else:
            return None
        if self.widened_by:
            raise Obstacle(f"{name} comes after {self.widened_by}")
        return [step]

    def _widen(self, cause: str) -> list[Step]:
        if self.widened_by or not self.scaled:
            return []
        self.widened_by = cause
        return [{"normalize": {"mean": [0] * self.channels, "std": 1}}]

    def _erasing(self, t: Any) -> list[Step]:
        value: str | list[float] = "random"
        if t.value is not None and not isinstance(t.value, str):
            value = self._for_each_channel(t, "value", t.value)
            value = value if self.scaled else self._levels(t, "value", value)
        elif not self.scaled:
            raise Obstacle("RandomErasing has value='random', but the image is uint8 by then")
        options = _given(t, "p", "scale", "ratio") | {"value": value}
        return [*self._widen("RandomErasing"), {"random_erasing": options}]

    def _on_values(self, name: str, t: Any) -> list[Step]:
        match name:
            case "ToTensor" if not self.is_tensor:
                if (dtype := torch.get_default_dtype()) != torch.float32:
                    raise Obstacle(f"ToTensor gives torch's default dtype, which is {dtype}")
                self.is_tensor = self.scaled = True
            case "PILToTensor" | "ToImage" | "ToTensor":
                self.is_tensor = True
            case "ToPureTensor":
                pass
            case "ToDtype" | "ConvertImageDtype" if self.is_tensor:
                if t.dtype == torch.float32 and (self.scaled or getattr(t, "scale", True)):
                    self.scaled = True
                elif t.dtype != torch.uint8 or self.scaled:
                    raise Obstacle(f"{name} is other than a scaling to torch.float32")
            case "Normalize" if self.scaled:
                self.widened_by = name
                statistics = _given(t, "mean", "std").items()
                return [{"normalize": {k: self._for_each_channel(t, k, v) for k, v in statistics}}]
            case "RandomErasing" if self.is_tensor:
                return self._erasing(t)
            case _:
                raise Obstacle(f"{name} comes before the image is a tensor of its type")
        return []

    def finish(self, steps: list[Step]) -> dict[str, Any]:
        if not self.is_tensor:
            raise Obstacle("the transform gives no tensor")
        steps += [*self._widen("the end"), "chw"]
        return {"transform": steps, "background": min(self.backgrounds, default=0)}


def field_for(transform: Any) -> dict[str, Any]:
    """The keys of a field that does what `transform` does to a Pillow image in RGB."""
    translator = _Translator()
    return translator.finish(translator.chain([] if transform is None else [transform]))
