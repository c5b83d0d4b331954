"""The `[model]` section, and the limb and the terms that it means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from armid.columns import FEWEST_JOINTS, MOST_JOINTS
from armid.errors import ArmidError, suggestion
from armid.mechanics.anthropometry import predicted_parameters
from armid.mechanics.arm import Arm
from armid.mechanics.regressor import DEFAULT_TERMS, chosen_terms
from armid.model.chain import Chain
from armid.model.hand import Hand
from armid.model.limb import Limb
from armid.model.many_joints import ManyJoints
from armid.model.one_joint import ONE_JOINT
from armid.model.parameters import Parameter
from armid.model.passive import PASSIVE
from armid.model.reflex import scaled_reflex, stretch_reflex
from armid.model.terms import Term, by_name, nonlinear_parameters_of, terms_for_nonlinear_parameters
from armid.model.threshold import THRESHOLD
from armid.model.two_link import TWO_LINK
from armid.model.variation import Variation, varied_terms
from armid.rig.registry import EFFECTS
from armid.settings import Settings, Within
from armid.signals.trial import Trial

ENVELOPE = "envelope:"  # Before a column in [model] covariates, this says that it is a raw EMG.
_JOINT_COUNTS = range(FEWEST_JOINTS, MOST_JOINTS + 1)
_ALL_LIMBS = (
    TWO_LINK,
    ONE_JOINT,
    *map(Hand, ("x", "xy", "xyz")),
    *map(ManyJoints, _JOINT_COUNTS),
    *(Chain(joints, axes) for joints in _JOINT_COUNTS for axes in ("xy", "xyz")),
)
LIMBS: dict[str, Limb] = {limb.name: limb for limb in _ALL_LIMBS}


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """The terms, the labels that get their own K and B, and what is fixed or tied."""

    terms: tuple[str, ...] = DEFAULT_TERMS
    space: Literal["joint", "hand"] = "joint"
    axes: Literal["x", "xy", "xyz"] = "xy"
    joints: Annotated[int, Within(FEWEST_JOINTS, MOST_JOINTS)] | None = None
    per: tuple[Literal["condition", "posture", "movement"], ...] = ("condition", "posture")
    fixed: dict[str, float | Literal["body"]] = field(default_factory=dict)
    symmetric: tuple[Literal["stiffness", "damping"], ...] | bool = ()
    reflex: tuple[Literal["stiffness", "damping", "stretch", "threshold"], ...] = ()
    reflex_form: Literal["matrix", "scaled"] = "matrix"
    vary: Literal["time", "trial"] | None = None
    covariates: tuple[str, ...] = ()
    physical: bool = False
    rig: Literal["auto"] | tuple[str, ...] = "auto"
    muscle: Literal["auto", "elastic", "rigid"] = "auto"
    prior: Literal["body"] | None = None

    def _check(self) -> None:
        if self.space == "joint" and self.axes != "xy":
            raise ArmidError(f'axes = "{self.axes}" are the hand\'s. Add space = "hand", or remove it.')
        varies = bool(self.vary or self.covariates)
        if self.reflex and varies:
            raise ArmidError("a reflex cannot be fitted together with vary or covariates. Fit one at a time.")
        lacking = set(self.reflex) - {"stretch", "threshold", *self.terms}
        if self.reflex_form == "scaled" and lacking:
            raise ArmidError(f'reflex_form = "scaled" needs the term {lacking.pop()}, whose share the reflex is.')
        if varies and not {"stiffness", "damping"} & set(self.terms):
            raise ArmidError("vary and covariates act on stiffness and damping, and terms has neither.")
        self._check_rig()
        self._check_large_stretches()
        terms = self.terms_of(self._likeliest_limb())
        for term in terms.values():
            if term.nonlinear and varies:
                raise ArmidError(
                    f"the term '{term.name}' cannot be fitted together with vary or covariates. Remove one."
                )
        for name, parameter in nonlinear_parameters_of(terms.values()).items():
            value = self.fixed.get(name, parameter.usual)
            if isinstance(value, str) or not parameter.can_be_fixed_at(value):
                raise ArmidError(
                    f"fixed {name} is {value}, but is usually near {parameter.usual:g}. Check its sign and unit."
                )

    def _check_large_stretches(self) -> None:
        if "threshold" in self.reflex and len(self.reflex) > 1:
            raise ArmidError('reflex = ["threshold"] cannot be fitted together with another reflex. Name only one.')
        if PASSIVE.name not in self.terms:
            return
        if "stiffness" in self.terms:
            raise ArmidError('the term "passive" takes the place of "stiffness". Name only one of them.')
        if "gravity" in self.terms and "g1" not in self.fixed:
            raise ArmidError(
                'the term "passive" could take up all of "gravity". Give g1 under fixed, or leave the weight in the curve.'
            )
        if self.vary or self.covariates:
            raise ArmidError('the term "passive" cannot be fitted together with vary or covariates. Remove one.')

    def _check_rig(self) -> None:
        known = [effect.name for effect in EFFECTS if not (effect.is_auxiliary or effect.is_part_of_limb)]
        for name in () if self.rig == "auto" else self.rig:
            if name not in known:
                raise ArmidError(f"rig cannot be '{name}'. {suggestion(name, known)}")

    def _likeliest_limb(self) -> Limb:
        """Which joints there are shows only in the recording, so until then the settings themselves must tell."""
        if self.space == "hand" or self.joints:
            return self.limb()
        if any(re.fullmatch(r"[ikb]([3-7]\d|\d[3-7])|i12|i21|i22", _base(name)) for name in self.fixed):
            return LIMBS[f"joints-{MOST_JOINTS}"]  # A chain may yet give their number.
        only_of_one_joint = {name for term in ONE_JOINT.terms.values() for name in (term.name, *term.names)}
        only_of_one_joint -= {name for term in TWO_LINK.terms.values() for name in (term.name, *term.names)}
        named = {*self.terms, *map(_base, self.fixed)}
        return ONE_JOINT if named & only_of_one_joint or "threshold" in self.reflex else TWO_LINK

    def limb(self, trials: Sequence[Trial] = ()) -> Limb:
        """Return the hand on its axes, or as many joints as the trials have. Without any trials, that is two."""
        if self.space == "hand":
            return LIMBS[f"hand-{self.axes}"]
        if self.joints:
            chain = trials[0].chain if trials else None
            if not chain:
                return LIMBS[f"joints-{self.joints}"]
            return LIMBS[f"chain-{self.joints}-{'xy' if chain.is_horizontal else 'xyz'}"]
        channels = {name: values.shape[1] for trial in trials for name, values in trial.signals.items()}
        if channels.get("angle") == 1:
            return ONE_JOINT
        if channels.get("position") == 1:
            raise ArmidError(
                f"{trials[0].source}: there is a column 'x' but no 'y'. Name it in the setup, as in [columns] y = \"HandY\"; "
                'or, for one axis, set [model] space = "hand" and axes = "x".'
            )
        return TWO_LINK

    def terms_of(self, limb: Limb, variation: Variation | None = None) -> dict[str, Term]:
        """Return the terms by name, in the order of the parameters.

        The linear terms come first, with those that make them vary. The nonlinear terms follow, and last the terms that
        only hold their nonlinear parameters.
        """
        variation = variation or Variation()
        if not self.terms:
            raise ArmidError(f"terms is empty. {suggestion('', limb.terms)}")
        for name in self.terms:
            if name in TWO_LINK.terms and name not in limb.terms:
                raise ArmidError(
                    f"the term '{name}' cannot be fitted to this limb, {limb.name}. {suggestion('', limb.terms)}"
                )
        if PASSIVE.name not in limb.terms and (PASSIVE.name in self.terms or "threshold" in self.reflex):
            raise ArmidError("a passive curve and a reflex with a threshold are for one joint, with q1 and tau1 alone.")
        chosen = [term.adapted(variation) for term in chosen_terms(self.terms, limb.terms).values()]
        linear = [term for term in chosen if not term.nonlinear]
        varied = varied_terms(linear, self.covariates, variation, limb.indices)
        nonlinear = [term for term in chosen if term.nonlinear] + self._reflex_terms(limb, variation)
        terms = by_name([*linear, *varied, *nonlinear, *terms_for_nonlinear_parameters(nonlinear)])
        self._check_fixed_names(terms, limb)
        return terms

    def _reflex_terms(self, limb: Limb, variation: Variation) -> list[Term]:
        terms = []
        for repeated in limb.elastic_terms:
            if repeated.name in self.reflex:
                terms.append(
                    scaled_reflex(repeated) if self.reflex_form == "scaled" else limb.reflex_terms[repeated.name]
                )
        if "stretch" in self.reflex:
            terms.append(stretch_reflex(limb.indices, limb.damping_unit, variation.sides))
        if "threshold" in self.reflex:
            terms.append(THRESHOLD.adapted(variation))
        return terms

    def _check_fixed_names(self, terms: Mapping[str, Term], limb: Limb) -> None:
        names = [name for term in terms.values() for name in term.names]
        for name in self.fixed:
            if _base(name) in names:
                continue
            homes = [term.name for term in limb.terms.values() if _base(name) in term.names]
            remedy = f'Add "{homes[0]}" to terms.' if homes else suggestion(name, names)
            raise ArmidError(f"fixed names '{name}', which is in none of the terms. {remedy}")

    def only(self, terms: Sequence[Term]) -> "ModelSettings":
        """Return these settings with only these terms and what is fixed of them, and with no reflex and no variation."""
        names = {name for term in terms for name in term.names}
        fixed = {name: value for name, value in self.fixed.items() if _base(name) in names}
        return replace(self, terms=tuple(term.name for term in terms), reflex=(), vary=None, covariates=(), fixed=fixed)

    def fixes(self, term: Term) -> bool:
        """Whether any of this term's parameters is fixed."""
        return any(_base(name) in term.names for name in self.fixed)

    @property
    def fixed_in_every_cell(self) -> dict[str, float | Literal["body"]]:
        return {name: value for name, value in self.fixed.items() if name == _base(name)}

    @property
    def columns(self) -> list[str]:
        """The columns of the recording that the covariates are taken from."""
        return [name.removeprefix(ENVELOPE) for name in self.covariates]

    def fixed_value(self, parameter: Parameter) -> float | str | None:
        return self.fixed.get(parameter.name, self.fixed.get(parameter.base))

    def ties(self, term: str) -> bool:
        """Whether the matrix of the term of this name is made symmetric. Its reflex and its slopes are too."""
        role = term.removeprefix("reflex_").partition(":")[0]
        if role not in ("stiffness", "damping"):
            return False
        return self.symmetric if isinstance(self.symmetric, bool) else role in self.symmetric

    def for_arm(self, arm: Arm) -> "ModelSettings":
        """Return these settings with each parameter that is fixed to "body" at its prediction for this arm."""
        from_body = [name for name, value in self.fixed.items() if value == "body"]
        if not from_body:
            return self
        predicted = predicted_parameters(arm)
        if not set(from_body) <= predicted.keys():
            raise ArmidError(
                '[model] fixed has "body", which predicts a1+a4, a2, a3, g1 and g2 from [arm] body_mass, upper_arm and '
                "forearm. Give those three, and numbers for any other parameter."
            )
        return replace(self, fixed=self.fixed | {name: predicted[name] for name in from_body})


def _base(name: str) -> str:
    """Return k11 for k11[stiff]."""
    return name.partition("[")[0]
