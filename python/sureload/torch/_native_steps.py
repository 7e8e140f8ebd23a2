"""Translates torchvision's transforms, of both generations, into a field's native steps."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from sureload._errors import SpecError

Step = str | dict[str, Any]


class Obstacle(SpecError):
    """Something that the native pipeline cannot do as torchvision would."""


def _is_torchvisions(transform: object) -> bool:
    """A subclass may do anything, so it does not count."""
    return type(transform).__module__.startswith("torchvision.transforms.")


def _require(transform: Any, **expected: Any) -> None:
    for name, value in expected.items():
        if (found := getattr(transform, name)) != value:
            raise Obstacle(f"{type(transform).__name__} has {name}={found!r}")


def _interpolation(transform: Any) -> dict[str, str]:
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    mode = {0: "nearest", 2: "bilinear", 3: "bicubic", "nearest-exact": "nearest"}.get(mode, mode)
    if mode not in ("nearest", "bilinear", "bicubic"):
        raise Obstacle(f"{type(transform).__name__} has interpolation={mode!r}")
    return {"interpolation": mode}


def _fill(transform: Any) -> list[float]:
    fill = getattr(transform, "fill", None) or 0
    if isinstance(fill, dict):
        raise Obstacle(f"{type(transform).__name__} has a fill for each type")
    return list(fill) if isinstance(fill, list | tuple) else [fill]


def _given(transform: Any, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(transform, name)) is not None}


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
    widened: bool = False
    """And ours have become floats."""
    channels: int = 3
    backgrounds: set[float] = dataclasses.field(default_factory=set)

    def steps(self, transform: Any, optional: bool = False) -> list[Step]:
        name = type(transform).__name__
        if not _is_torchvisions(transform):
            label = getattr(transform, "__name__", name)
            raise Obstacle(f"the transform {label} is not one of torchvision's")
        if name in ("Compose", "RandomApply"):
            optional |= name == "RandomApply"
            inner = [step for each in transform.transforms for step in self.steps(each, optional)]
            grouped = [{"random_apply": {"p": getattr(transform, "p", 1), "steps": inner}}]
            return inner if name == "Compose" else list(grouped)
        if name in _PLAIN:
            return [_PLAIN[name](transform)]
        for translate in (self._geometric, self._on_colors):
            if (steps := translate(name, transform)) is not None:
                return steps
        if optional:
            raise Obstacle(f"{name} has no native step within RandomApply")
        return self._on_values(name, transform)

    def _levels(self, values: list[float]) -> list[float]:
        return [round(255 * v) if self.scaled and not self.widened else v for v in values]

    def _pads_with(self, transform: Any) -> None:
        self.backgrounds.update(self._levels(_fill(transform)))
        if len(self.backgrounds) > 1:
            raise Obstacle(f"{type(transform).__name__} brings a second value of fill")

    def _geometric(self, name: str, t: Any) -> list[Step] | None:
        if name in ("Resize", "RandomResizedCrop") and self.is_tensor and not t.antialias:
            raise Obstacle(f"{name} has antialias={t.antialias!r}")
        match name:
            case "Resize":
                _require(t, max_size=None)
                return [{"resize": {"size": t.size} | _interpolation(t)}]
            case "RandomResizedCrop":
                options = _given(t, "size", "scale", "ratio") | _interpolation(t)
                return [{"random_resized_crop": options}]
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
                if sides is not None and ".v2." in type(t).__module__:
                    sides = [sides[0], sides[2], sides[1], sides[3]]
                return [crop] if sides is None else [{"pad": sides}, crop]
            case "RandomRotation":
                _require(t, expand=False, center=None)
                self._pads_with(t)
                return [{"rotate": {"degrees": t.degrees} | _interpolation(t)}]
            case "RandomAffine":
                _require(t, center=None)
                self._pads_with(t)
                options = _given(t, "degrees", "translate", "scale", "shear") | _interpolation(t)
                return [{"affine": options}]
        return None

    def _on_colors(self, name: str, t: Any) -> list[Step] | None:
        step: Step
        if name in _ON_COLORS:
            step = _ON_COLORS[name](t)
        elif name == "Grayscale":
            before, self.channels = self.channels, t.num_output_channels
            changed: Step = {"grayscale": {"num_output_channels": self.channels}}
            step = "grayscale" if self.channels == before else changed
        elif name == "RandomSolarize":
            threshold = t.threshold * (255 if self.scaled else 1)
            step = {"solarize": {"threshold": threshold, "p": t.p}}
        elif name in ("RandAugment", "TrivialAugmentWide"):
            options = {"fill": self._levels(_fill(t)), "num_magnitude_bins": t.num_magnitude_bins}
            options |= _interpolation(t)
            if name == "RandAugment":
                step = {"rand_augment": options | _given(t, "num_ops", "magnitude")}
            else:
                step = {"trivial_augment": options}
        else:
            return None
        if self.widened:
            raise Obstacle(f"{name} comes after Normalize or RandomErasing")
        return [step]

    def _widen(self) -> list[Step]:
        due = self.scaled and not self.widened
        self.widened |= due
        return [{"normalize": {"mean": [0] * self.channels, "std": 1}}] if due else []

    def _on_values(self, name: str, t: Any) -> list[Step]:
        match name:
            case "RGB" if self.channels == 1:
                self.channels = 3
                return [{"grayscale": {"num_output_channels": 3}}]
            case "RGB" | "ToPureTensor":
                return []
            case "PILToTensor" | "ToImage" | "ToTensor":
                self.is_tensor = True
                self.scaled |= name == "ToTensor"
                return []
            case "ToDtype" | "ConvertImageDtype" if self.is_tensor:
                if t.dtype == torch.float32 and (self.scaled or getattr(t, "scale", True)):
                    self.scaled = True
                elif t.dtype != torch.uint8 or self.scaled:
                    raise Obstacle(f"{name} does not scale to torch.float32")
                return []
            case "Normalize" if self.scaled:
                self.widened = True
                return [{"normalize": _given(t, "mean", "std")}]
            case "RandomErasing" if self.is_tensor:
                value = "random" if t.value is None else t.value
                options = _given(t, "p", "scale", "ratio") | {"value": value}
                return [*self._widen(), {"random_erasing": options}]
            case "ToDtype" | "ConvertImageDtype" | "Normalize" | "RandomErasing":
                raise Obstacle(f"{name} comes before the image is a tensor of its type")
        raise Obstacle(f"{name} has no native step")

    def finish(self, steps: list[Step]) -> dict[str, Any]:
        if not self.is_tensor:
            raise Obstacle("the transform gives no tensor")
        steps += [*self._widen(), "chw"]
        return {"transform": steps, "background": min(self.backgrounds, default=0)}


def field_for(transform: Any) -> dict[str, Any]:
    """The keys of a field that does what `transform` does to a Pillow image in RGB."""
    translator = _Translator()
    return translator.finish([] if transform is None else translator.steps(transform))
