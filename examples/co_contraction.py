"""Co-contraction enlarges the stiffness ellipse: six muscles at three levels of activation, fitted as conditions."""

import pandas as pd

import armid

tables = []
for seed, level in enumerate((0.05, 0.2, 0.5)):
    design = armid.Design().changed({"subject.co_contraction": level, "protocol.postures_deg": [[45, 70]]})
    tables.append(armid.simulate(design, seed).to_frame().assign(condition=f"{level:.0%}"))
fit = armid.fit(armid.read(pd.concat(tables), {"arm": design.arm}))
sizes = fit.hand().filter(like="stiffness_size", axis=0)
print(sizes[["estimate", "low", "high", "unit"]].round())
armid.reporting.plot_ellipses(fit).figure.savefig("co-contraction.png")
