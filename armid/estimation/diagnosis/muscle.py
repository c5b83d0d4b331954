"""The lag of the muscles' damping in words: that it was fitted, or that the data show one which was not."""

from collections.abc import Iterator

from armid.errors import Notice
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.muscle.choice import may_lag
from armid.estimation.muscle.hints import shows_a_lag
from armid.results.budget import lag_advice
from armid.results.intervals import flaw_table

ALLOW_A_LAG = 'To allow for one, set [model] muscle to "auto", and leave [uncertainty] muscle_lag above 0.'


def series_elastic(context: FitContext) -> Iterator[Notice]:
    fit = context.fit
    if fit.muscle_rows:
        yield Notice("series_elastic", _fitted(context))
        return
    selection = context.selection
    if not selection or context.named_cause or fit.method == "static":
        return
    if not shows_a_lag(selection.result, selection.result.selected):
        return
    seen = "The damping seems to lag the motion, as it does when a muscle acts through its tendon."
    if may_lag(fit.setup):
        left = "That lag could not be fitted, so the inertia is too low. The total intervals allow for it."
    else:
        left = f"The setup rules that out, so the inertia is too low, and even the total intervals may be wrong. {ALLOW_A_LAG}"
    yield Notice("series_elastic", f"{seen} {left}")


def _fitted(context: FitContext) -> str:
    fit = context.fit
    lag, low, high = 1000 * flaw_table(fit.muscle_rows, 0.95).loc["lag", ["estimate", "low", "high"]]
    sentences = [
        f"The damping lags the motion by {lag:.1f} ms (95% confidence interval {low:.1f} to {high:.1f}), as it does when a "
        "muscle acts through its tendon. armid fitted that lag, since the inertia would otherwise come out too low. "
        "B is the damping at low frequencies."
    ]
    if fit.setup.model.muscle == "elastic":
        sentences.append('[model] muscle = "elastic" assumes a lag, so a limb that has none gets too high an inertia.')
    elif "delayed_response" in context.failed_checks:
        sentences.append(
            "These data can hardly distinguish it from the delayed response, and the subject may have only one of the two."
        )
    elif not context.model.reflex:
        sentences.append("A quick reflex can look the same, so report K and B as including any reflex.")
    advice = lag_advice(fit)
    return " ".join([*sentences, advice] if advice else sentences)
