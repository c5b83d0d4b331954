"""The design file, which describes an experiment to simulate, and the rules that involve several of its sections."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from armid.arrays import Pair
from armid.errors import ArmidError
from armid.files import PathLike
from armid.mechanics.arm import Arm
from armid.model.model import Model
from armid.model.one_joint import ONE_JOINT
from armid.model.settings import ModelSettings
from armid.recordings.formats.limits import MAX_TRIALS
from armid.rig.registry import Uncertainty
from armid.settings import Settings
from armid.setup import FitOptions
from armid.simulation.sections import Measurement, Protocol, Robot, Subject

LONGEST_STEP = 1e-3  # s, of the integrator
MAX_STEPS = 20_000_000  # over all trials; the true motion of so many steps already fills about 1 GB
DEFAULT_ARM = Arm(side="right", upper_arm=0.33, forearm=0.34, shoulder=(0.0, 0.0))

# The keys that a design of one joint may set. The others of these sections are simulated only for two links.
_ONE_JOINT_KEYS = {
    "subject": "inertia stiffness damping muscle_lag motor_noise stiffness_variability softening drift grip "
    "reflex_stiffness reflex_damping reflex_delay learned_stiffness learning_trials",
    "robot": "mass damping servo",
    "measurement": "rate position_noise force_noise position_resolution force_resolution force_delay force_gain draw_rig "
    "command labels",
}
# Likewise for a stretch or a swing.
_PATIENT_KEYS = _ONE_JOINT_KEYS | {
    "subject": "inertia stiffness damping motor_noise rest_deg weight range_deg tissue_rate threshold_gain threshold_deg "
    "threshold_lead reflex_side reflex_delay reflex_time_constant reflex_variability",
    "robot": "",
    "protocol": "kind postures_deg speeds_deg repeats onset rise duration directions",
}
# Unless its protocol says otherwise, one joint is pushed both ways from an angle of 0.
_ONE_JOINT_PROTOCOL = {"directions": 2, "postures_deg": ((0.0,),)}

_NOTHING_RANDOM = {
    "subject.motor_noise": 0.0,
    "subject.noise_per_torque": 0.0,
    "subject.stiffness_variability": 0.0,
    "subject.reflex_variability": 0.0,
    "measurement.position_noise": 0.0,
    "measurement.position_resolution": 0.0,
    "measurement.force_noise": 0.0,
    "measurement.force_resolution": 0.0,
    "measurement.draw_rig": False,
}


@dataclass(frozen=True, kw_only=True)
class Design(Settings):
    """A design file: an experiment to simulate. It is frozen; `changed` gives an altered copy.

    Each argument is a section of the file, given as a dictionary of its keys or as its object. Values are SI unless a
    key ends in `_deg`. `Design()` is 24 force pulses of 6 N on a resting right arm. The manual's page on simulation
    lists the keys.

    Args:
        arm: The true geometry: an `Arm`. By default 0.33 and 0.34 m, with the shoulder at the origin.
        subject: The true inertia, stiffness and damping, the motor noise, and any reflex or other departure from the
            model. `design.subject.parameters` gives the first three by name.
        robot: The robot's mass, damping and servo.
        protocol: The perturbations: their kind, size, timing, directions and repeats, and the postures.
        measurement: The sampling rate in Hz, and the sensors' noise and flaws.
        model: What to fit, as in a `Setup`.
        fit: How to fit it, as in a `Setup`.
        uncertainty: What is unknown about the rig, as in a `Setup`.
    """

    arm: Arm = DEFAULT_ARM
    subject: Subject = field(default_factory=Subject)
    robot: Robot = field(default_factory=Robot)
    protocol: Protocol = field(default_factory=Protocol)
    measurement: Measurement = field(default_factory=Measurement)
    model: ModelSettings = field(default_factory=ModelSettings)
    fit: FitOptions = field(default_factory=FitOptions)
    uncertainty: Uncertainty = field(default_factory=Uncertainty)

    def __hash__(self) -> int:
        """Hash by the protocol alone, since [model] holds a dictionary, which has no hash."""
        return hash(self.protocol)

    def _check(self) -> None:
        self._fill_defaults()
        if self.model.joints or self.arm.chain or self.arm.contact:
            raise ArmidError(
                "more than two joints are not simulated. Remove [model] joints, and [arm] chain and contact."
            )
        if self.arm.hand_offset:
            raise ArmidError("[arm] hand_offset is not simulated: the hand is on the forearm's axis. Remove it.")
        self._check_patient()
        if self.subject.limb is ONE_JOINT and not self.protocol.is_clinical:
            self._check_one_joint()
        self._check_postures()
        self._check_size()
        self._check_measurement()
        self._check_subject()
        if self.protocol.drive == "position" and self.robot.servo[0] == 0:
            raise ArmidError("[robot] servo has no stiffness, so a position drive moves nothing. Raise it.")

    def _fill_defaults(self) -> None:
        """Set the defaults that depend on other keys. This is part of construction, after which nothing is written."""
        arm = replace(self.arm.completed_by(DEFAULT_ARM), angle_offset_deg=(0.0, 0.0))  # simulated angles have none
        object.__setattr__(self, "arm", arm)
        if self.subject.limb is ONE_JOINT:
            protocol = Protocol.from_dict(_ONE_JOINT_PROTOCOL | self.protocol.to_dict())
            object.__setattr__(self, "protocol", protocol)

    def _check_patient(self) -> None:
        if not self.protocol.is_clinical:
            only_of_patients = set(_PATIENT_KEYS["subject"].split()) - set(_ONE_JOINT_KEYS["subject"].split())
            for key in sorted(only_of_patients & set(self.subject.to_dict())):
                raise ArmidError(f'[subject] {key} is simulated only where [protocol] kind is "stretch" or "swing".')
            return
        for section, allowed_keys in _PATIENT_KEYS.items():
            for key in getattr(self, section).to_dict():
                if key not in allowed_keys.split():
                    raise ArmidError(f"[{section}] {key} is not simulated in a {self.protocol.kind}. Remove it.")

    def _check_one_joint(self) -> None:
        for section, allowed_keys in _ONE_JOINT_KEYS.items():
            for key in getattr(self, section).to_dict():
                if key not in allowed_keys.split():
                    raise ArmidError(f"[{section}] {key} is simulated for two links, and this is one joint. Remove it.")
        protocol = self.protocol
        if (
            protocol.drive == "force"
            or protocol.kind == "reach"
            or protocol.directions > 2
            or any(protocol.steady_load)
        ):
            raise ArmidError(
                'one joint needs [protocol] drive = "torque" or "position", with 1 or 2 directions, no steady_load and no '
                "reach. Its amplitude is in N m or rad."
            )

    def _check_postures(self) -> None:
        joint_count = len(self.subject.limb.axes)
        if any(len(posture) != joint_count for posture in self.protocol.postures_deg):
            raise ArmidError(
                "[protocol] postures_deg needs one angle for each joint, as in [[45, 60]] or, for one, [[45]]."
            )

    def _check_size(self) -> None:
        trials = self.protocol.trials
        if trials > MAX_TRIALS:
            raise ArmidError(
                f"the design has {trials:,} trials, above the limit of {MAX_TRIALS:,}. "
                "Lower [protocol] repeats, directions, waveforms or unperturbed."
            )
        steps = trials * self.protocol.duration * max(self.measurement.rate, 1 / LONGEST_STEP)
        if steps > MAX_STEPS:
            raise ArmidError(
                f"the design takes {steps:.3g} steps, above the limit of {MAX_STEPS:.3g}. "
                "Lower [protocol] repeats or duration."
            )

    def _check_measurement(self) -> None:
        protocol, measurement = self.protocol, self.measurement
        if protocol.is_continuous and protocol.band[1] >= measurement.rate / 2:
            raise ArmidError(
                f"[protocol] band reaches half of [measurement] rate, {measurement.rate:g} Hz. Lower the band."
            )
        if protocol.drive == "torque" and (measurement.handle_mass or measurement.rotation_deg):
            raise ArmidError("[measurement] handle_mass and rotation_deg need a handle, and a torque drive has none.")

    def _check_subject(self) -> None:
        """Refuse the combinations of features that no subject's module simulates."""
        subject = self.subject
        is_reach = self.protocol.kind == "reach"
        two_link_features = (
            is_reach,
            subject.has_reflex,
            subject.correction_gain,
            subject.stiffness_change,
            subject.stiffness_variability,
            subject.noise_per_torque,
            subject.softening,
            subject.drift,
            subject.learned_stiffness,
            subject.grip,
        )
        special_subjects = [key for key in ("wrist_stiffness", "co_contraction") if getattr(subject, key)]
        if len(special_subjects) > 1 or (special_subjects and any(two_link_features)):
            raise ArmidError(
                f"[subject] {special_subjects[0]} is simulated alone: without the other such subject, a reach, feedback, "
                "a grip, or stiffness or noise that varies. Remove those."
            )

        robot_has_mass = self.robot.mass != 0 or self.robot.inertia is not None
        if subject.grip and (self.protocol.drive == "torque" or not robot_has_mass):
            raise ArmidError(
                "[subject] grip joins the limb to the robot's mass: it needs one, and a force or position drive."
            )
        if self.protocol.drive == "torque" and any(map(any, self.robot.stiffness_field)):
            raise ArmidError("[robot] stiffness_field acts on a handle, and a torque drive has none. Remove it.")
        if is_reach and subject.correction_gain:
            raise ArmidError("[subject] correction_gain is not simulated during a reach. Remove it.")

    @property
    def on_joints(self) -> bool:
        """Whether angles and torques are measured, and not the hand."""
        return self.protocol.drive == "torque" or self.subject.limb is ONE_JOINT

    @property
    def active_servo(self) -> Pair:
        """The servo's stiffness and damping, or zeros under a drive that does not use it."""
        return self.robot.servo if self.protocol.drive == "position" else (0.0, 0.0)

    @property
    def fitted_model(self) -> Model:
        """The model that `[model]` describes. It must be of the subject's limb, since that is where the truth is known."""
        if self.model.limb().is_at_hand:
            raise ArmidError('a design is judged in the joints, where its truth is. Remove [model] space = "hand".')
        return Model(self.subject.limb, self.model.for_arm(self.arm), self.fit.profile)

    @property
    def quiet(self) -> "Design":
        """The same experiment with nothing random in it."""
        return self.changed(_NOTHING_RANDOM)

    @property
    def has_flawed_rig(self) -> bool:
        """Whether the design gives the rig a flaw. Those that `draw_rig` would draw do not count."""
        measurement = self.measurement
        flaws = (
            measurement.force_delay,
            measurement.handle_mass,
            measurement.rotation_deg,
            measurement.force_gain,
            *measurement.shoulder_error,
            *measurement.length_error,
            self.subject.grip,
        )
        return any(flaws)

    @property
    def breaks_model(self) -> bool:
        """Whether a fit to even noise-free data would miss the truth."""
        subject = self.subject
        departures = (
            subject.wrist_stiffness,
            subject.co_contraction,
            subject.muscle_lag,
            subject.softening,
            subject.has_reflex,
            subject.correction_gain,
            subject.stiffness_change,
            subject.learned_stiffness,
            subject.range_deg,
            subject.threshold_gain,
        )
        return self.has_flawed_rig or any(departures)

    @property
    def samples(self) -> int:
        """The number of samples in each trial, which is at least two."""
        return max(round(self.protocol.duration * self.measurement.rate), 2)


DesignLike: TypeAlias = Design | PathLike | Mapping[str, Any]


def as_design(design: DesignLike) -> Design:
    """Return a `Design`, given one, a dictionary of its sections, or the path of its file."""
    if isinstance(design, Design):
        return design
    if isinstance(design, Mapping):
        return Design.from_dict(design)
    return Design.load(design)
