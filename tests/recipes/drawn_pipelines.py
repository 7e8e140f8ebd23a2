"""Draws torchvision pipelines, with every argument, both those that we take and others.

Most ranges are of a single value, so that a step has few outcomes and ours can be looked for among
them. A step with a real range is marked, and only its shape and type can be compared.
"""

import dataclasses
import random

import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2


@dataclasses.dataclass
class Drawn:
    transform: object
    has_few_outcomes: bool = True


class Pipelines(random.Random):
    """A method that is named like a transform draws its arguments."""

    def mostly(self, usual, *rare):
        return self.choice(usual) if self.random() < 0.93 else self.choice(rare)

    def chance(self):
        return self.choice([0, 1, 1, 1.0, 0.5, 0.3])

    def span(self, low, high):
        ends = sorted(round(self.uniform(low, high), 3) for _ in range(2))
        wide = self.random() < 0.08
        self.has_few_outcomes &= not wide
        return tuple(ends) if wide else (self.choice(ends),) * 2

    def size(self, low=5, high=30):
        side, other = self.randint(low, high), self.randint(low, high)
        return self.choice([side, [side], (side, other), [side, other]])

    def sides(self):
        each = [self.mostly([0, 1, 2, 3], -1) for _ in range(4)]
        return self.choice([each[0], each[:1], tuple(each[:2]), each])

    def interpolation(self):
        usual = [Mode.NEAREST, Mode.BILINEAR, Mode.BILINEAR, Mode.BICUBIC, Mode.NEAREST_EXACT, 0, 2]
        return {"interpolation": self.mostly(usual, Mode.LANCZOS, Mode.BOX, Mode.HAMMING, 3)}

    def resampling(self):
        return self.interpolation() | {"antialias": self.mostly([True], False, None)}

    def fill(self):
        level = self.level / 255 if self.floats else self.level
        odd = [None, (1, 20, 30), -1, 0.5, 300, 1, {tv_tensors.Image: 9, "others": 0}]
        return {"fill": self.mostly([level, level, [level], (level,) * 3], *odd)}

    def padding_mode(self):
        return {"padding_mode": self.mostly(["constant"], "edge", "reflect", "symmetric")}

    def center(self):
        return {"center": self.mostly([None], (3, 4))}

    def Resize(self):
        return {"size": self.size(), "max_size": self.mostly([None], 31), **self.resampling()}

    def RandomResizedCrop(self):
        ranges = {"scale": self.span(0.3, 1.1), "ratio": self.span(0.5, 2)}
        return {"size": self.size(), **ranges, **self.resampling()}

    def CenterCrop(self):
        return {"size": self.size()}

    def Pad(self):
        return {"padding": self.sides(), **self.fill(), **self.padding_mode()}

    def RandomCrop(self):
        padding = {"padding": self.choice([None, self.sides()]), **self.padding_mode()}
        return (
            {"size": self.size(12, 22), "pad_if_needed": self.random() < 0.7}
            | padding
            | self.fill()
        )

    def RandomRotation(self):
        degrees = self.choice([0, (90, 90), None, None, None])
        options = self.interpolation() | self.center() | self.fill()
        degrees = self.span(-180, 180) if degrees is None else degrees
        return {"degrees": degrees, "expand": self.mostly([False], True), **options}

    def RandomAffine(self):
        return {
            "degrees": self.span(-60, 60),
            "translate": self.choice([None, (0, 0.1), (0.15, 0.05)]),
            "scale": self.choice([None, self.span(0.6, 1.6)]),
            "shear": self.choice([None, self.span(-30, 30), self.span(0, 20) + self.span(-20, 0)]),
            **self.interpolation() | self.center() | self.fill(),
        }

    def RandomHorizontalFlip(self):
        return {"p": self.chance()}

    RandomVerticalFlip = RandomGrayscale = RandomHorizontalFlip

    def ColorJitter(self):
        names = self.sample(
            ["brightness", "contrast", "saturation", "hue"], self.choice([1, 1, 2, 4])
        )
        return {name: self.span(-0.5, 0.5) if name == "hue" else self.span(0, 2) for name in names}

    def Grayscale(self):
        return {"num_output_channels": self.choice([1, 3])}

    def GaussianBlur(self):
        return {"kernel_size": self.choice([1, 3, 7, (3, 5), [9, 1]]), "sigma": self.span(0.1, 4)}

    def RandomSolarize(self):
        usual = [round(self.random(), 2), 0, 1] if self.floats else [self.randint(0, 255), 127.5]
        return {"threshold": self.mostly(usual, 0.5, 128, 256), "p": self.chance()}

    def TrivialAugmentWide(self):
        return {"num_magnitude_bins": self.choice([2, 4, 7]), **self.interpolation(), **self.fill()}

    def RandAugment(self):
        bins, count = self.choice([31, 11]), self.choice([0, 1, 1, 1, 2])
        self.has_few_outcomes &= count < 2
        strength = {"magnitude": self.randrange(bins), "num_magnitude_bins": bins}
        return {"num_ops": count, **strength, **self.interpolation(), **self.fill()}

    def Normalize(self):
        count = self.mostly([1, self.channels], 3, 2)
        kind = self.choice([list, tuple, torch.tensor])
        mean, std = (kind([self.uniform(0.2, 0.7) for _ in range(count)]) for _ in range(2))
        return {"mean": mean, "std": std, "inplace": self.random() < 0.3}

    def RandomErasing(self):
        usual = [0, 1, [1, 0, 7][: self.channels], *(["random", -0.4] if self.floats else [200])]
        ranges = {"scale": self.span(0.1, 0.6), "ratio": self.span(0.4, 2.5)}
        value = self.mostly(usual, "random", 0.5, -3, (1, 2), (1, 2, 3))
        return {"p": self.chance(), **ranges, "value": value, "inplace": self.random() < 0.3}

    def ConvertImageDtype(self):
        return {"dtype": self.mostly([torch.float32], torch.uint8, torch.float16, torch.float64)}

    def ToDtype(self):
        dtype = self.mostly([self.ConvertImageDtype()["dtype"]], {"others": torch.float32})
        return {"dtype": dtype, "scale": self.mostly([True], False)}

    def make(self, name):
        self.has_few_outcomes = True
        generation = self.mostly([self.generation], v1, v2)
        kind = getattr(generation, name, None) or getattr(v2, name)
        arguments = getattr(self, name, dict)()
        try:
            transform = kind(**arguments)
        except (TypeError, ValueError, KeyError):
            return self.make(name)  # torchvision itself has no such transform.
        self.channels = arguments.get("num_output_channels", 3 if name == "RGB" else self.channels)
        self.floats |= name in ("ToTensor", "ToDtype", "ConvertImageDtype")
        return Drawn(transform, self.has_few_outcomes)

    def step(self, *more):
        names = [
            *("Resize", "RandomResizedCrop", "CenterCrop", "Pad", "RandomCrop", "RandomRotation"),
            *("RandomAffine", "RandomHorizontalFlip", "RandomVerticalFlip", "ColorJitter"),
            *("Grayscale", "RandomGrayscale", "GaussianBlur", "RandomSolarize", "RandAugment"),
            *("TrivialAugmentWide", "RGB", *more),
        ]
        others = ["AutoAugment", "RandomInvert", "Normalize", "ToTensor", "ToImage", "ToPureTensor"]
        drawn = self.make(self.mostly(names, *others))
        wrap = self.random()
        if wrap < 0.1:
            members = self.choice([list, torch.nn.ModuleList if wrap < 0.03 else tuple])
            if isinstance(drawn.transform, torch.nn.Module):
                drawn.transform = self.generation.RandomApply(
                    members([drawn.transform]), self.chance()
                )
        elif wrap < 0.15:
            drawn.transform = self.generation.Compose([drawn.transform])
        return drawn

    def pipeline(self):
        """Steps on the Pillow image, on its uint8 tensor, on floats, and on normalised ones."""
        self.generation, self.level = self.choice([v1, v2]), self.choice([0, 0, 255, 77])
        self.floats, self.channels = False, 3
        steps = [self.step() for _ in range(self.choice([0, 1, 1, 2]))]
        steps.append(self.make(self.choice(["ToTensor", "PILToTensor", "ToImage"])))
        if not self.floats:
            steps += [self.step("RandomErasing") for _ in range(self.choice([0, 1, 1, 2]))]
            if self.random() < 0.4:
                return steps
            steps.append(self.make(self.choice(["ToDtype", "ConvertImageDtype"])))
        steps += [self.step("RandomErasing") for _ in range(self.choice([0, 0, 1]))]
        if self.random() < 0.5:
            steps.append(self.make("Normalize"))
            steps += self.choice([[], [], [self.make("RandomErasing")], [self.step("Normalize")]])
        return steps
