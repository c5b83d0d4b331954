"""What stepwise selection chooses among."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from armid.estimation.selection.coefficients import RigCoefficient
from armid.estimation.selection.thresholds import PENALTY
from armid.rig.effect import Effect


class Explanation(Protocol):
    """A possible cause of a misfit: an effect of the rig, or an alternative term."""

    name: str
    phrase: str


@dataclass(frozen=True)
class Candidate:
    """One form of an explanation, as a set of the regression's columns.

    An effect has one candidate. An alternative term may have several, such as a reflex at each lag, of which at most one is
    selected.

    Attributes:
        explanation: What it is a form of.
        columns: The indices of its coefficients.
        neighbours: Further columns that join its own while other candidates are tested, such as those of the next lags.
            They take up what it misses, which might otherwise pass for another explanation.
        comparisons: How many independent forms of the explanation are tried. Its p is multiplied by this (Bonferroni).
        implausibility: A factor on its penalty, above 1 for a form that is seldom real but can mimic much else.
    """

    explanation: Explanation
    columns: tuple[int, ...]
    neighbours: tuple[int, ...] = ()
    comparisons: int = 1
    implausibility: float = 1.0

    @property
    def effect(self) -> Effect | None:
        """The effect of the rig that it stands for, or None for an alternative term."""
        return self.explanation if isinstance(self.explanation, Effect) else None

    @property
    def is_far_fetched(self) -> bool:
        return self.implausibility > 1

    @property
    def penalty(self) -> float:
        """The χ² that it must explain to be worth having."""
        return PENALTY * self.implausibility + 2 * len(self.columns)


def effect_candidates(coefficients: Sequence[RigCoefficient]) -> list[Candidate]:
    """Return a candidate for each effect of the rig that the data could tell from the limb's own parameters."""
    columns: dict[Effect, list[int]] = {}
    for index, coefficient in enumerate(coefficients):
        if coefficient.prior.is_identifiable and not coefficient.effect.is_part_of_limb:
            columns.setdefault(coefficient.effect, []).append(index)
    return [Candidate(effect, tuple(indices)) for effect, indices in columns.items()]


def columns_of(candidates: Iterable[Candidate]) -> tuple[int, ...]:
    """Return the columns of all these candidates, with their neighbours, in rising order."""
    columns: set[int] = set()
    for candidate in candidates:
        columns.update(candidate.columns, candidate.neighbours)
    return tuple(sorted(columns))


def without(candidates: Iterable[Candidate], left_out: Candidate) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate != left_out]


def effects_of(candidates: Iterable[Candidate]) -> set[Effect]:
    return {candidate.effect for candidate in candidates if candidate.effect}


def are_all_effects(candidates: Iterable[Candidate]) -> bool:
    """Whether none of them is an alternative term, so that the rig alone explains the misfit."""
    return all(candidate.effect for candidate in candidates)
