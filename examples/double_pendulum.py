"""A double pendulum, let go from the horizontal, swings chaotically under gravity and keeps its energy."""

import numpy as np
from matplotlib.figure import Figure

from armid.mechanics import Chain

pendulum = Chain(lengths=(0.5, 0.5), masses=(1, 1), centres=(0.25, 0.25), inertias=(0.02, 0.02), gravity=9.81)
time = np.linspace(0, 10, 1001)
angles, velocities = pendulum.swing([0, 0], [0, 0], time)
drift = np.ptp([pendulum.energy(q, v) for q, v in zip(angles, velocities, strict=True)])
print(f"Its energy varies by {drift:.1e} J in 10 s.")

tip = np.exp(1j * angles.cumsum(axis=1)) @ pendulum.lengths
figure = Figure(layout="constrained")
figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="The tip's path").plot(tip.real, tip.imag)
figure.savefig("double-pendulum.png")
