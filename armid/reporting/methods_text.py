"""Draft the methods paragraph of a paper, from what was really done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from armid._version import __version__
from armid.analyses.fitted import Fit
from armid.measures.emg import HIGH_PASS
from armid.measures.excursions import RETURNED
from armid.measures.responses import STANDARD_EPOCHS
from armid.mechanics.anthropometry import SHAPE_SD, SIZE_SD
from armid.reporting.ellipses import list_planes
from armid.reporting.study_answer import describe_main_family
from armid.reporting.wording import format_level
from armid.results.budget import assumptions
from armid.results.intervals import flaw_table, possibly_absent
from armid.results.labels import describe_check
from armid.results.opening import describe_perturbations, describe_postures, join_with_and, window_text
from armid.results.summary import intervals_text, name_instruments
from armid.results.verdicts import describe_failed_checks
from armid.tables import round_to_error

if TYPE_CHECKING:
    from armid.studies.analysis import Study

# A method that has no phrase here is called by its name.
_ESTIMATORS = {
    "ols": "ordinary least squares",
    "iv": "instrumental variables, after whitening by a vector autoregression of the residual",
    "spectral": "instrumental variables in the frequency domain, weighted by the inverse spectrum of the residual",
    "output-error": "matching the simulated to the measured joint angles, with each trial's initial state free",
    "static": "regressing the change in torque on the change in angle between baseline and plateau",
}
_BODY_PRIOR = (
    "The inertias and the geometry were joined by Bayes' rule with what body size predicts, which was given a standard "
    f"deviation of {SIZE_SD:.0%} for the arm's overall size and {SHAPE_SD:.0%} for its proportions."
)
_SMALLEST_P = 0.001  # that is given as a number


def draft_fit_methods(fit: Fit, level: float, *, in_study: bool = False) -> str:
    """Return a paragraph on one fit. For a fit `in_study`, it leaves out what differs from subject to subject."""
    rig_and_checks = _describe_rig_and_checks_in_general(fit) if in_study else _describe_rig_and_checks(fit, level)
    sentences = [
        *_describe_data(fit),
        *(() if in_study else _describe_protocol(fit)),
        *_describe_regression(fit),
        *_describe_model_options(fit),
        *_describe_estimator(fit),
        *rig_and_checks,
        *_describe_intervals(fit, level),
        *_describe_hand(fit),
    ]
    return " ".join(sentences)


def draft_study_methods(study: Study) -> list[str]:
    """Return a paragraph on the fits, which is the one that describes most of them, and one on the statistics."""
    drafts = Counter(draft_fit_methods(fit, study.level, in_study=True) for fit in study.fits.values())
    fits_paragraph, count = drafts.most_common(1)[0]
    if count < len(study.fits):
        fits_paragraph += f" [This describes {count} of the {len(study.fits)} fits; the others differ in detail.]"
    return [fits_paragraph, *_describe_responses(study), " ".join(_describe_study(study))]


def _describe_responses(study: Study) -> Iterator[str]:
    if not study.emg:
        return
    epochs = [f"{name} ({1000 * start:g} to {1000 * end:g} ms)" for name, (start, end) in STANDARD_EPOCHS.items()]
    yield (
        f"The EMG of {join_with_and(list(study.emg))} was high-pass filtered at {HIGH_PASS:g} Hz without phase lag, freed "
        f"of any hum from the mains, and rectified. It was averaged over the epochs {join_with_and(epochs)} after each "
        "perturbation, and divided by its mean before the perturbation. The latency is the time at which the mean "
        f"activity began to change. The return time is that at which the excursion had fallen to {RETURNED:.0%} of its peak."
    )


def _describe_data(fit: Fit) -> Iterator[str]:
    terms = join_with_and([term.phrase or term.name for term in fit.model.intrinsic if not term.factor])
    trials = "1 trial" if fit.trials == 1 else f"{fit.trials} trials"
    exclusions = f", after excluding {len(fit.excluded)}" if fit.excluded else ""
    yield (
        f"{fit.model.limb.phrase}, with {terms}, and fitted with armid {__version__} to {trials} "
        f"sampled at {fit.rate:.4g} Hz{exclusions}."
    )
    if fit.corrections:
        yield f"The force was corrected for {join_with_and(fit.corrections)}."
    if fit.setup.recording.converted:
        yield "Any corrections made in converting the recording are not listed here."
    if fit.setup.robot.motors:
        yield "The torques are the motors', so the estimates include the robot."


def _describe_protocol(fit: Fit) -> Iterator[str]:
    perturbations = describe_perturbations(fit, with_timing=True)
    if perturbations:
        yield f"The trials consisted of {perturbations}."
    postures = describe_postures(fit)
    yield f"{postures[0].upper()}{postures[1:]}."


def _describe_regression(fit: Fit) -> Iterator[str]:
    yield (
        f"Both sides of the equation of motion were smoothed alike (zero phase, −3 dB at {fit.options.cutoff:g} Hz) "
        f"and used over {window_text(fit)}, with a constant offset for each trial."
    )
    cells = {parameter.whole_cell for parameter in fit.parameters if parameter.whole_cell}
    if len(cells) > 1:
        yield f"Stiffness and damping were estimated for each of {len(cells)} combinations of condition and posture."
    if fit.method == "static" and fit.mean_subtracted:
        yield "In a movement, the torques of inertia and damping on the plateau were estimated and taken off first."
    inertia = fit.model.inertia
    if len(fit.cells) > 1 and inertia and set(inertia.names) <= set(fit.names):
        yield "One inertia was fitted to all the trials."
    if fit.mean_subtracted:
        yield "At each instant, the mean over trials of the same movement was subtracted from both sides."
    if fit.options.profile:
        yield f"Stiffness and damping were constant between the times {list(fit.options.profile)} s."
    if fit.response:
        yield f"The band was {fit.response.frequency[0]:.2g} to {fit.response.frequency[-1]:.3g} Hz."


def _describe_model_options(fit: Fit) -> Iterator[str]:
    settings = fit.setup.model
    linear_reflexes = [kind for kind in settings.reflex if kind not in ("stretch", "threshold")]
    if linear_reflexes:
        added = join_with_and(linear_reflexes)
        if settings.reflex_form == "scaled":
            added += " in proportion to the intrinsic"
        yield f"A reflex added {added} after one delay, which was estimated unless fixed."
    if fit.model.has_stretch_reflex:
        yield "A stretch reflex was modelled as the delayed, half-wave rectified velocity through a second-order low-pass filter."
    if "threshold" in settings.reflex:
        yield (
            "A stretch reflex was modelled in proportion to the angle beyond a threshold that fell linearly with speed, during "
            "lengthening only, after a delay and through a first-order low-pass filter."
        )
    if settings.vary == "trial":
        yield (
            "Stiffness and damping were polynomials in the square root of the trial's number, of one degree more than "
            "Akaike's criterion chose."
        )
    if settings.vary == "time":
        yield "Stiffness and damping were sums of cosines over the trial, a few more than Akaike's criterion chose."
    if settings.covariates:
        yield f"Stiffness and damping were linear in {join_with_and(settings.covariates)}."
    if settings.physical:
        yield "Estimates were constrained to a positive-definite inertia and a stable stiffness and damping."
    if settings.fixed:
        fixed_values = [f"{name} = {value:g}" for name, value in settings.fixed.items()]
        yield f"Held fixed, in SI: {join_with_and(fixed_values)}."
    symmetric_terms = [term.name for term in fit.model.plain if settings.ties(term.name)]
    if symmetric_terms:
        yield f"The {join_with_and(symmetric_terms)} were taken to be symmetric."


def _describe_estimator(fit: Fit) -> Iterator[str]:
    method = fit.method
    if method == "iv" and fit.instrument == "motion":  # a motion that is its own instrument gives least squares
        method = "ols"
    sentence = f"Parameters were estimated by {_ESTIMATORS.get(method, method)}"
    instruments = name_instruments(fit)
    if instruments:
        sentence += f"; the instruments came from {instruments}"
    yield f"{sentence}."
    if fit.options.instrument == "motion":
        yield "The robot was taken to be far stiffer than the limb, and so to impose its motion."


def _describe_rig_and_checks(fit: Fit, level: float) -> Iterator[str]:
    if fit.flaws:
        flaws = join_with_and(list_fitted_flaws(fit, level))
        yield f"The rig's flaws were estimated from the same trials and corrected for: {flaws}."
    if fit.muscle_rows:
        yield (
            "The damping was taken to act through an elastic tendon, as B s / (1 + τ s), and its lag τ was estimated from "
            f"the same trials to be {1000 * fit.muscle_rows[0].estimate:.1f} ms on average. B is the damping at low frequency."
        )
    if fit.setup.model.prior:
        yield _BODY_PRIOR
    elif fit.geometry:
        yield "The shoulder's position and the arm's lengths were refined from the several postures."
    if fit.model_checks:
        tests = []
        for check in fit.model_checks:
            p_value = f"< {_SMALLEST_P}" if check.p < _SMALLEST_P else f"= {check.p:.2g}"
            tests.append(f"{describe_check(check.name)} (p {p_value})")
        yield f"Against the variation between trials, the model was tested for {join_with_and(tests)}."
    yield from state_failed_checks(fit)


def state_failed_checks(fit: Fit) -> Iterator[str]:
    """Yield what a paper must say of a model that failed a check."""
    failed = describe_failed_checks(fit)
    if not failed:
        return
    yield (
        f"The model failed the check for {join_with_and(failed)}. The estimates are therefore effective values, which "
        "include that departure from the model, and the intervals do not allow for it."
    )
    if fit.flaws or fit.muscle_rows:
        yield "The corrections that were estimated from the data may in part stand in for that departure."


def list_fitted_flaws(fit: Fit, level: float) -> list[str]:
    """Return a phrase such as "delay 0.0102 s" for each flaw of the rig, whatever its name."""
    table = flaw_table(fit.flaws, level)
    phrases = []
    for name, row in table.iterrows():
        if name in possibly_absent(fit.flaws, level):
            continue
        words = name.removesuffix("_deg").replace("_", " ")
        (estimate,) = round_to_error([row["estimate"]], row["se"])
        is_pure_number = row["unit"] in ("", "1")
        phrases.append(f"{words} {estimate}" if is_pure_number else f"{words} {estimate} {row['unit']}")
    return phrases or ["a grip compliance that was too small to measure"]


def _describe_rig_and_checks_in_general(fit: Fit) -> Iterator[str]:
    if fit.systematic and fit.setup.model.rig:
        yield "Any sensor delay, sensor rotation or grip compliance that a subject's data showed was fitted and corrected for."
    if fit.setup.model.prior:
        yield _BODY_PRIOR
    if fit.systematic and fit.setup.model.muscle == "elastic":
        yield "The damping was taken to act through an elastic tendon, and its lag was fitted."
    elif fit.systematic and fit.setup.model.muscle == "auto" and fit.setup.uncertainty.muscle_lag:
        yield "Where they showed that the damping lags, as it does through an elastic tendon, that lag was fitted."
    if fit.model_checks:
        checks = [describe_check(check.name) for check in fit.model_checks]
        yield f"Each fit was tested for {join_with_and(checks)}."


def _describe_intervals(fit: Fit, level: float) -> Iterator[str]:
    kind = f"Intervals are {format_level(level)} Student's t intervals"
    source = f"the {intervals_text(fit)}"
    if fit.systematic:
        yield f"{kind}. Total intervals allow for {assumptions(fit)}; sampling error is by {source}."
    else:
        yield f"{kind} by {source}."
    if fit.free_swing:
        yield "The limb swung freely, so the fixed values set the scale of the others."


def _describe_hand(fit: Fit) -> Iterator[str]:
    if fit.paths and fit.paths[0].follows_hand and fit.cells[0].arm.geometry == "angles":
        yield "The shoulder was placed by the mean recorded joint angles, and the motion was taken from the hand's position."
    planes = list_planes(fit.model.limb)
    if len(planes) > 1:
        yield (
            "Ellipsoids are those of the symmetric part, with eigenvalues λ1 ≥ λ2 ≥ λ3: size 4πλ1λ2λ3/3, shape λ3/λ1, and "
            "the major axis by its direction counter-clockwise from +x and its elevation."
        )
    elif planes and len(fit.hand()):
        yield (
            "Ellipses at the hand are those of the symmetric part, with eigenvalues λ1 ≥ λ2: size πλ1λ2, shape λ2/λ1, and "
            "the major axis counter-clockwise from +x."
        )
    if not fit.model.limb.is_at_hand and fit.cells[0].force and fit.model.stiffness:
        yield "Hand stiffness includes the geometric term of the mean force."


def _describe_study(study: Study) -> Iterator[str]:
    rows = study.parameters
    factors = _list_factors_fitted_apart(study)
    fits = f"a fit per {join_with_and(factors)}" if factors else "one fit"
    yield f"{rows['subject'].nunique()} subjects were analysed, each in {fits}."
    if len(study.failures):
        yield f"{len(study.failures)} of the listed files could not be used."
    left_arm_count = rows.loc[rows["side"] == "left", "subject"].nunique()
    if left_arm_count and study.limb.hand:
        yield f"Hand quantities of the {left_arm_count} left arms were mirrored before pooling."
    if study.statistics_text:
        yield study.statistics_text
    main_family = describe_main_family(study)
    if main_family:
        yield main_family


def _list_factors_fitted_apart(study: Study) -> list[str]:
    """Return the factors of which each level has a separate fit of the subject."""
    factors = [factor for factor in study.factors if factor not in ("condition", "posture", "side")]
    sides_per_subject = study.parameters.groupby("subject")["side"].nunique()
    if (sides_per_subject > 1).any() and "arm" not in factors:
        factors.append("arm")
    if not study.share_inertia:
        factors.append("condition")
    return factors
