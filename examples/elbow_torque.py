"""A torque at the elbow alone moves the shoulder too, the other way, because the links' inertia couples them."""

import numpy as np

from armid.mechanics import Chain

arm = Chain(lengths=(0.33, 0.34), masses=(1.93, 1.52), centres=(0.165, 0.19), inertias=(0.0141, 0.0188))
angles, _ = arm.swing(np.radians([45, 45]), [0, 0], time=[0, 0.2], torque=[0, 1])
shoulder, elbow = np.degrees(angles[-1] - angles[0])
print(f"After 0.2 s of 1 N m at the elbow: elbow {elbow:+.1f} degrees, shoulder {shoulder:+.1f} degrees.")
