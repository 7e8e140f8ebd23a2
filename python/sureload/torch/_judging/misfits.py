"""Finds the samples that keep a batch from being collated, or that a lost file has deformed."""

import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from sureload import _native
from sureload._errors import SpecError, is_no_fault_of_a_sample
from sureload._findings import Finding
from sureload.torch._judging import leaves
from sureload.torch._judging.collation import Collation, families, family
from sureload.torch._judging.leaves import Form, Forms, Keys, field_name
from sureload.torch._judging.trial import OPENED, Failure, Trial
from sureload.torch._judging.undo import Snapshot
from sureload.torch._judging.usual_forms import UsualForms
from sureload.torch._judging.varying_rows import varying_rows

_RECENT_BATCHES = 8
_LEAST_VOTERS = 10
_LEAST_BATCHES = 4


@dataclasses.dataclass(frozen=True)
class Misfit:
    trial: Trial
    fault: Finding
    keys: Keys | None = None
    """Of the leaf at fault."""
    wanted: Forms | None = None
    """What the default collate function needs of it, if that is its fault."""

    @property
    def leaf(self) -> Any:
        return None if self.keys is None else leaves.TYPES.leaves(self.trial.sample).get(self.keys)


def _text(form: Form) -> str:
    kind, shape = form
    return f"{kind} [{', '.join(map(str, shape))}]" if shape else kind


def _differs(
    trial: Trial, keys: Keys, wanted: Form, whose: str = "the others in its batch"
) -> Misfit:
    found = trial.forms[keys]
    reason = "dtype" if found[1] == wanted[1] or found[0] == "None" else "shape"
    message = f"is {_text(found)}, but {whose} have {_text(wanted)}"
    fault = Finding(reason, message, field_name(keys), expected=_text(wanted), found=_text(found))
    return Misfit(trial, fault, keys)


def _other_leaves(trial: Trial, wanted: list[Keys]) -> Misfit:
    lacks = [keys for keys in wanted if keys not in trial.forms]
    extra = [keys for keys in trial.forms if keys not in wanted]
    message = "is absent, but the other samples have it" if lacks else "is in no other sample"
    return Misfit(trial, Finding("shape", message, field_name((lacks or extra)[0])))


def _compare(trial: Trial, wanted: Forms) -> Misfit | None:
    if trial.forms.keys() != wanted.keys():
        return dataclasses.replace(_other_leaves(trial, list(wanted)), wanted=wanted)
    for keys, form in trial.forms.items():
        if family(form) != family(wanted[keys]):
            return dataclasses.replace(_differs(trial, keys, wanted[keys]), wanted=wanted)
    return None


class MisfitFinder:
    """One for each worker and pass. `usual_forms` holds the vote, unless that has been held."""

    def __init__(self, collation: Collation, usual_forms: Callable[[], UsualForms]) -> None:
        self._collation = collation
        self._usual_forms = usual_forms
        self._recent: deque[Forms] = deque(maxlen=_RECENT_BATCHES)
        self._last_form: int | None = None
        self._batches = 0
        self._split_batches = 0

    def note_batch(self, form: int | None, sample: Any) -> None:
        """Takes a delivered batch's first sample, and what its scan made of that."""
        self._batches += 1
        if self._collation.stacked:
            same = form == self._last_form and self._recent
            self._recent.append(self._recent[-1] if same else leaves.forms_of(sample))
            self._last_form = form

    def varies(self, misfit: Misfit) -> bool:
        """Whether good samples differ in that way, so that this one only has no place here."""
        if misfit.fault.found == "None":
            return False
        if not self._collation.same_sizes:
            return True
        usual_forms = self._usual_forms()
        if misfit.keys not in usual_forms.fields:
            return usual_forms.structure is None
        return not usual_forms.fields[misfit.keys].steady_shape

    def is_common(self, misfit: Misfit) -> bool:
        """Whether too many samples have that form for it to be an accident."""
        if misfit.keys is None or not misfit.trial.tried.files:
            return False
        vote = self._usual_forms().fields.get(misfit.keys)
        votes = dict(vote.commonest).get(misfit.trial.forms[misfit.keys], 0) if vote else 0
        return bool(vote and votes > 1 and not _native.has_quorum(vote.total - votes, vote.total))

    def varying_rows(self, misfit: Misfit) -> str | None:
        """The table or list in whose number of rows alone the sample differs from its batch."""

        def usual(keys: Keys) -> Form | None:
            vote = self._usual_forms().fields.get(keys)
            return vote.commonest[0][0] if vote else None

        if misfit.wanted is None:
            return None
        trial = misfit.trial
        keys = varying_rows(leaves.TYPES.leaves(trial.sample), trial.forms, misfit.wanted, usual)
        return None if keys is None else field_name(keys)

    def find(self, trials: list[Trial], fixed: list[Trial]) -> list[Misfit]:
        """Of samples that passed by themselves. Those in `fixed` have their places already."""
        found = list(self._deformed(trials, fixed))
        if self._collation.stacked:
            found += self._with_none(self._without(trials, found))
            found += self._outvoted(self._without(trials, found), fixed)
        return found

    @staticmethod
    def _without(trials: list[Trial], misfits: list[Misfit]) -> list[Trial]:
        return [trial for trial in trials if all(trial is not each.trial for each in misfits)]

    def _deformed(self, trials: list[Trial], fixed: list[Trial]) -> Iterator[Misfit]:
        """A library such as OpenCV gives None for an absent file, which may go unnoticed."""
        whole = [trial.forms for trial in (*trials, *fixed) if not trial.lacking(OPENED)]
        for trial in trials:
            alike = len(trials) > 2 and not whole and all(t.forms == trial.forms for t in trials)
            if not trial.lacking(OPENED) or alike or trial.forms in (*whole, *self._recent):
                continue
            usual_forms = self._usual_forms()
            if usual_forms.files_are_optional:
                return
            if usual_forms.structure is not None and trial.forms.keys() != usual_forms.structure:
                yield _other_leaves(trial, list(usual_forms.structure))
                continue
            for keys, form in trial.forms.items():
                vote = usual_forms.fields.get(keys)
                if vote and vote.spans and not vote.covers(form):
                    yield _differs(trial, keys, vote.commonest[0][0], "most other samples")
                    break

    def _with_none(self, trials: list[Trial]) -> Iterator[Misfit]:
        """However many they are, Nones cannot be batched, so they have no vote."""
        for trial in trials:
            for keys, form in trial.forms.items():
                if form[0] == "None":
                    message = "is None, which the default collate function cannot batch"
                    fault = Finding("dtype", message, field_name(keys), found="None")
                    yield Misfit(trial, fault, keys)
                    break

    def _majority(self, trials: list[Trial]) -> tuple[Forms, bool]:
        factions: dict[frozenset[Any], list[Trial]] = defaultdict(list)
        for trial in trials:
            factions[frozenset(families(trial.forms).items())].append(trial)
        members = list(factions.values())
        counts = [
            (len(each), sum(bool(t.seen.absent) for t in each), self._recent.count(each[0].forms))
            for each in members
        ]
        winner, split = _native.find_majority(counts)
        if split and not any(precedents for _, _, precedents in counts):
            usual = [self._usual_forms().is_usual(each[0].forms) for each in members]
            winner, _ = _native.find_majority(
                [(*c[:2], u) for c, u in zip(counts, usual, strict=True)]
            )
        return members[winner][0].forms, split

    def _outvoted(self, trials: list[Trial], fixed: list[Trial]) -> list[Misfit]:
        if not trials or all(trial.forms == trials[0].forms for trial in (*trials, *fixed)):
            return []
        wanted, split = (fixed[0].forms, False) if fixed else self._majority(trials)
        found = [m for trial in trials if (m := _compare(trial, wanted))]
        self._split_batches += split and bool(found)
        if split and found and 2 * self._split_batches > self._batches + 1:
            self._refuse_if_varying(found[0])
        return found

    def _refuse_if_varying(self, misfit: Misfit) -> None:
        # A sampler that groups by size may have met its first odd sample.
        if not self._collation.same_sizes and self._batches + 1 < _LEAST_BATCHES:
            return
        usual_forms = self._usual_forms()
        vote = usual_forms.fields.get(misfit.keys) if misfit.keys is not None else None
        steady = (
            vote.steady_shape and vote.steady_type if vote else usual_forms.structure is not None
        )
        if steady or usual_forms.voters < _LEAST_VOTERS:
            return
        examples = ", ".join(f"{_text(form)} in {n}" for form, n in vote.commonest) if vote else ""
        counts = f"of {vote.total} samples, it is {examples}" if vote else "only some have it"
        raise SpecError(
            f"the samples' field {misfit.fault.field} varies, so the default collate function "
            f"cannot batch them: {counts}. Resize it, give a collate_fn, or reject the odd ones "
            'with checks={...: {"shape": ...}}'
        )

    def _refusal(self, trials: list[Trial]) -> Finding | None:
        samples = [trial.sample for trial in trials]
        snapshot = Snapshot(samples)
        try:
            self._collation.apply(samples)
        except Exception as error:
            if is_no_fault_of_a_sample(error):
                raise
            fault = Failure.of(error).fault
            told = "{}, as collate_fn read it" if fault.path else "collate_fn refuses it: {}"
            return dataclasses.replace(fault, message=told.format(fault.message))
        finally:
            snapshot.restore()
        return None

    def uncollatable(self, trials: list[Trial]) -> list[Misfit]:
        """Those without which the collate function takes the batch, if there are such."""
        alone = [Misfit(t, fault) for t in trials if (fault := self._refusal([t]))]
        if damaged := [misfit for misfit in alone if misfit.fault.path]:
            return damaged
        if len(trials) == 1 and (
            self._batches > 0 or not self._usual_forms().is_usual(trials[0].forms)
        ):
            return alone
        for suspects in (alone, *self._minorities(trials)):
            rest = self._without(trials, suspects)
            if suspects and rest and self._refusal(rest) is None:
                return [each for each in suspects if self._refusal([*rest, each.trial])]
        return []

    def _minorities(self, trials: list[Trial]) -> Iterator[list[Misfit]]:
        """Odd types and ranks first, since sizes may vary by design."""
        for outline in (lambda form: (form[0], len(form[1])), lambda form: form):
            votes: dict[Keys, Counter[Any]] = defaultdict(Counter)
            for trial in trials:
                for keys, form in trial.forms.items():
                    votes[keys][outline(form)] += 1
            usual = {keys: count.most_common(1)[0] for keys, count in votes.items()}
            usual = {keys: top for keys, top in usual.items() if 2 * top[1] > len(trials)}
            examples = {
                keys: form
                for trial in trials
                for keys, form in trial.forms.items()
                if keys in usual and outline(form) == usual[keys][0]
            }
            found = []
            for trial in trials:
                forms = trial.forms
                if odd := [k for k in usual if k in forms and outline(forms[k]) != usual[k][0]]:
                    found.append(_differs(trial, odd[0], examples[odd[0]]))
                elif usual.keys() - trial.forms.keys():
                    found.append(_other_leaves(trial, list(usual)))
            yield found
