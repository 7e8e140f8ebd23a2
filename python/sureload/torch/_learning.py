"""Learns from a vote what a dataset's samples should look like."""

import collections
import dataclasses

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import Finding
from sureload.torch._leaves import Form, Keys, field_name

Forms = dict[Keys, Form]

FIRST_ROUND = 32
"""This many samples decide, if they agree."""
SECOND_ROUND = 128

_MOST_NON_FINITE = 0.25
"""A field with NaN in more of its samples than this has it by design."""


@dataclasses.dataclass
class Observation:
    """One sample, as far as learning cares."""

    forms: Forms
    non_finite: set[str]


def any_item(keys: Keys) -> str:
    """The field's name with the places in inner lists left open, as their lengths may vary."""
    return field_name(tuple("*" if i and isinstance(k, int) else k for i, k in enumerate(keys)))


def _text(form: Form) -> str:
    kind, shape = form
    return f"{kind} [{', '.join('*' if n < 0 else str(n) for n in shape)}]" if shape else kind


def compare(keys: Keys, found: Form, wanted: Form, whose: str) -> Finding | None:
    """A size of -1 in `wanted` is free."""
    sizes_fit = len(found[1]) == len(wanted[1]) and all(
        size == need or need < 0 for size, need in zip(found[1], wanted[1], strict=True)
    )
    if sizes_fit and found[0] == wanted[0]:
        return None
    message = f"is {_text(found)}, but {whose} have {_text(wanted)}"
    reason = "dtype" if sizes_fit or found[0] == "None" else "shape"
    return Finding(reason, message, field_name(keys), expected=_text(wanted), found=_text(found))


def _winner(forms: list[Form]) -> Form | None:
    form, votes = collections.Counter(forms).most_common(1)[0]
    return form if votes + 1e-9 >= _native.quorum * len(forms) else None


def _ragged(form: Form) -> Form:
    # Gray and colour images are both images, which a collate function may convert.
    return form[0], (-1,) * len(form[1])


@dataclasses.dataclass
class Lessons:
    """What all samples are held to."""

    keys: list[Keys] | None = None
    """The leaves that each must have, if the structure is fixed."""
    forms: Forms = dataclasses.field(default_factory=dict)
    commonest: Forms = dataclasses.field(default_factory=dict)
    non_finite: set[str] = dataclasses.field(default_factory=set)

    def faults(self, forms: Forms) -> list[Finding]:
        if self.keys is not None and forms.keys() != set(self.keys):
            lacks = [field_name(keys) for keys in self.keys if keys not in forms]
            extra = [field_name(keys) for keys in forms if keys not in self.keys]
            message = (
                "is absent, but the other samples have it" if lacks else "is in no other sample"
            )
            return [Finding("shape", message, (lacks or extra)[0])]
        faults = [
            compare(keys, form, wanted, "the other samples")
            for keys, form in forms.items()
            if (wanted := self.forms.get(keys, form)) != form
        ]
        return [fault for fault in faults if fault]

    def __str__(self) -> str:
        parts = [f"{field_name(keys)} is {_text(form)}" for keys, form in self.forms.items()]
        parts = [*parts[:20], "..."] if len(parts) > 20 else parts
        parts += [
            f"{name} may hold NaN or Inf, as many samples do" for name in sorted(self.non_finite)
        ]
        return "; ".join(parts) or "nothing is fixed"


def is_split(observations: list[Observation]) -> bool:
    """Whether more samples should be seen before deciding."""
    first = observations[0].forms if observations else None
    return any(seen.forms != first or seen.non_finite for seen in observations)


def _conflict(keys: Keys, forms: list[Form]) -> SpecError:
    counts = collections.Counter(forms).most_common(3)
    examples = ", ".join(f"{_text(form)} in {votes}" for form, votes in counts)
    return SpecError(
        f"the samples' field {field_name(keys)} varies, so the default collate function cannot "
        f"batch them: of {len(forms)} samples, it is {examples}. Resize it, give a collate_fn, or "
        'reject the odd ones with checks={...: {"shape": ...}}'
    )


def learn(observations: list[Observation], stacked: bool, same_sizes: bool) -> Lessons:
    """`stacked`: the default collate function is used. `same_sizes`: any two may share a batch."""
    lessons = Lessons()
    if not observations:
        return lessons
    by_keys: dict[Keys, list[Form]] = collections.defaultdict(list)
    holding: collections.Counter[str] = collections.Counter()
    for seen in observations:
        holding.update({any_item(keys) for keys in seen.forms})
        for keys, form in seen.forms.items():
            by_keys[keys].append(form)
    non_finite = collections.Counter(name for seen in observations for name in seen.non_finite)
    lessons.non_finite = {n for n, k in non_finite.items() if k > _MOST_NON_FINITE * holding[n]}

    structure, votes = collections.Counter(frozenset(o.forms) for o in observations).most_common(1)[
        0
    ]
    if stacked and votes + 1e-9 >= _native.quorum * len(observations) and same_sizes:
        lessons.keys = [keys for keys in by_keys if keys in structure]
    for keys, forms in by_keys.items():
        lessons.commonest[keys] = collections.Counter(forms).most_common(1)[0][0]
        # A place in a list of varying length has had too few votes to count.
        if len(forms) < _native.quorum * len(observations):
            continue
        # However many they are, Nones cannot be batched, so they have no vote.
        if stacked and (present := [form for form in forms if form[0] != "None"]):
            forms = present
        if (
            stacked
            and len({kind == "text" for kind, _ in forms}) > 1
            and not _winner([(kind, ()) for kind, _ in forms])
        ):
            raise _conflict(keys, forms)
        exact = _winner(forms) if stacked and same_sizes else None
        if stacked and same_sizes and _winner([("", shape) for _, shape in forms]) is None:
            if len(observations) >= 10:
                raise _conflict(keys, forms)
        elif winner := exact or _winner([_ragged(form) for form in forms]):
            lessons.forms[keys] = winner
    return lessons
