"""Natively read and checked samples, one at a time."""

import operator
import random
from typing import Any

from sureload import _findings, _native
from sureload._errors import bad_sample
from sureload._findings import Try
from sureload._spec import PolicyLike, Rows, Source, SpecLike


class Dataset:
    """A map-style dataset of a spec's samples, for transforms or decoding in Python.

    The policy's repairs are applied. A sample that it rejects raises BadSample: only a loader knows
    which samples may take its place, so use sureload.torch.DataLoader to replace or skip it.
    Native random transforms draw their seed from Python's `random`, as Python transforms do.
    """

    def __init__(
        self, spec: SpecLike, *, samples: Rows | None = None, policy: PolicyLike | None = None
    ) -> None:
        self._source = Source(spec, samples, policy)
        self._open()
        for note in self._native.notes():
            _findings.logger.info("%s", note)
        for warning in self._native.warnings():
            _findings.logger.warning("%s", warning)

    def _open(self) -> None:
        self._native = self._source.open()
        self._fetcher = _native.Fetcher(self._native)
        self._draws = self._native.has_transforms()
        _findings.report(Try(findings=self._fetcher.prepare()))

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_native", "_fetcher")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __len__(self) -> int:
        return len(self._native)

    def _id(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is outside a dataset of {len(self)} samples")
        return operator.index(index) % len(self)

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self._id(index)
        self._source.keep_logged_in()
        fields, findings, rejections, reads = self._fetcher.fetch(
            sample, random.getrandbits(64) if self._draws else 0
        )
        for warning in self._native.take_file_warnings():
            _findings.logger.warning("%s", warning)
        name, files = self._native.name(sample), self._native.paths(sample)
        _findings.report(Try(name=name, findings=findings, reads=reads, files=files))
        if rejections:
            raise bad_sample(rejections[0])
        return fields

    def name(self, index: int) -> str:
        """The sample's name, as in the log and in exclude lists."""
        return self._native.name(self._id(index))

    @property
    def classes(self) -> dict[str, list[str]]:
        """For each `class` field, its names by index."""
        return self._native.classes()
