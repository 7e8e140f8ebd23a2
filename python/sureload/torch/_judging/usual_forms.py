"""What a vote among samples says is usual. It is held only once a batch gives rise to a doubt."""

import collections
import dataclasses
from collections.abc import Iterable

from sureload import _native
from sureload.torch._judging.collation import family
from sureload.torch._judging.leaves import Form, Forms, Keys


@dataclasses.dataclass(frozen=True)
class VoterForms:
    """One sample that loaded, as far as the vote cares."""

    forms: Forms
    names: frozenset[str]
    """As rules may name them."""
    lacks_a_file: bool


def is_split(voters: list[VoterForms]) -> bool:
    """Whether more samples should be asked before deciding."""
    return any(each.forms != voters[0].forms for each in voters)


@dataclasses.dataclass(frozen=True)
class FieldVote:
    commonest: list[tuple[Form, int]]
    """The first few, with their votes."""
    total: int
    steady_type: bool
    steady_shape: bool
    spans: dict[tuple[str, int], list[tuple[int, int]]]
    """For each type and rank among samples that lacked no file, each axis's least and most."""

    @classmethod
    def of(cls, forms: list[Form], of_whole_samples: list[Form]) -> "FieldVote":
        def steady(parts: Iterable[object]) -> bool:
            return _native.has_quorum(max(collections.Counter(parts).values()), len(forms))

        shapes = collections.defaultdict(list)
        for kind, shape in of_whole_samples:
            shapes[kind, len(shape)].append(shape)
        spans = {
            key: [(min(axis), max(axis)) for axis in zip(*each, strict=True)]
            for key, each in shapes.items()
        }
        kinds, sizes = zip(*map(family, forms), strict=True)
        commonest = collections.Counter(forms).most_common(3)
        return cls(commonest, len(forms), steady(kinds), steady(sizes), spans)

    def covers(self, form: Form) -> bool:
        spans = self.spans.get((form[0], len(form[1])))
        return spans is not None and all(
            least <= size <= most for size, (least, most) in zip(form[1], spans, strict=True)
        )


@dataclasses.dataclass(frozen=True)
class UsualForms:
    voters: int
    fields: dict[Keys, FieldVote]
    structure: frozenset[Keys] | None
    """The leaves that nearly all samples have, if they agree."""
    names: frozenset[str]
    files_are_optional: bool

    @classmethod
    def of(cls, voters: list[VoterForms]) -> "UsualForms":
        forms: dict[Keys, tuple[list[Form], list[Form]]] = collections.defaultdict(lambda: ([], []))
        for voter_forms in voters:
            for keys, form in voter_forms.forms.items():
                for votes in forms[keys][: 1 if voter_forms.lacks_a_file else 2]:
                    votes.append(form)
        structures = collections.Counter(frozenset(each.forms) for each in voters).most_common(1)
        agreed = [keys for keys, votes in structures if _native.has_quorum(votes, len(voters))]
        return cls(
            len(voters),
            {keys: FieldVote.of(*votes) for keys, votes in forms.items()},
            agreed[0] if agreed else None,
            frozenset(name for each in voters for name in each.names),
            _native.is_by_design(sum(each.lacks_a_file for each in voters), len(voters)),
        )

    def is_usual(self, forms: Forms) -> bool:
        """Whether each field has its commonest form."""
        return all(
            keys in self.fields and self.fields[keys].commonest[0][0] == form
            for keys, form in forms.items()
        )
