"""Warnings about the curves of K and B over time, or over the trials."""

from collections.abc import Iterator

from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.model.cell import where
from armid.results.curves import curve_points, curves

_POINTS = 200  # over the curves' span, which is some eight to each half period of the quickest cosine
_TRIAL_POINTS = 12
_LEVEL = 0.95
_MOST_NAMED = 3


def negative_curves(context: FitContext) -> Iterator[Notice]:
    """Warn where a joint's own stiffness or damping is clearly negative for a while, though its mean may not be."""
    fit = context.fit
    if not fit.variation.waves:
        return
    table = curves(fit, curve_points(fit, _TRIAL_POINTS if fit.variation.trials else _POINTS), _LEVEL)
    faults = []
    for parameter in fit.parameters:
        if parameter.term in fit.variation.waves and parameter.entry and parameter.entry[0] == parameter.entry[1]:
            curve = table[table["parameter"] == parameter.name]
            if (curve["high"] < 0).any():
                worst = curve.loc[curve["high"].idxmin()]
                place = f"in trial {worst['trial']}" if fit.variation.trials else f"at {worst['time']:.3g} s"
                faults.append(f"{parameter.name} is {worst['estimate']:.3g} {place}")
    if faults:
        yield Notice(
            "not_physical",
            f"No passive limb has these curves, whose confidence bands lie below zero: {listing(faults, _MOST_NAMED)}. "
            "Something that the model lacks acts at that time, or K changes faster than its curve can follow. Do not "
            "trust the curves near there.",
        )


def interrupted_curves(context: FitContext) -> Iterator[Notice]:
    """Warn where one curve over the trials joins blocks that lie far apart, such as a baseline and a washout."""
    variation = context.fit.variation
    for cell in variation.trials:
        for before, after in variation.breaks_in_trials(cell)[:1]:
            yield Notice(
                "smoothed",
                f"There are no trials{where(cell)} between {before} and {after}, yet one smooth curve joins both sides. If K "
                "changed in between, the curve is wrong on both, and checks may fail for that reason. Label each block as a "
                "condition of its own.",
            )
