"""Do two halves of one real record agree within their intervals? docs/validation.md.

    python scripts/repeatability.py FOLDER

FOLDER holds the ankle's records and their setup. Each 20 s window of a record is cut into blocks, and the odd and the even
blocks are fitted separately. Two estimates agree if the 95% interval of their difference holds 0.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import armid
from armid.parallel import in_parallel

RECORDS = ("z_df", "z_df2", "z_pf")
WINDOW = 20  # s
STARTS = (0, 10, 20, 30, 40)  # s


def halves_agree(task):
    """Return, for each of I, K and B, whether the two halves of a window agree."""
    path, start, block = task
    table = pd.read_csv(path)
    table = table[(table["time"] >= start) & (table["time"] < start + WINDOW)]
    table = table.assign(trial=(table["time"] - start) // block)
    odd, even = (
        armid.fit(armid.read(half, path.with_name("setup.toml"))) for _, half in table.groupby(table.trial % 2)
    )
    variance = odd.errors**2 + even.errors**2
    dof = variance**2 / (odd.errors**4 / odd.dof + even.errors**4 / even.dof)
    return np.abs(odd.values - even.values) <= stats.t.ppf(0.975, dof) * np.sqrt(variance)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--blocks", type=float, nargs="+", default=[1, 2, 2.5], help="their lengths in s")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print("| Blocks | Windows | Agree | I | K | B |\n|---|---|---|---|---|---|")
    for block in options.blocks:
        tasks = [(options.folder / f"{name}.csv", start, block) for name, start in itertools.product(RECORDS, STARTS)]
        agreed = np.array(list(in_parallel(halves_agree, tasks, len(tasks), options.jobs, None)))
        by_parameter = " | ".join(f"{share:.0%}" for share in agreed.mean(axis=0))
        print(f"| {block:g} s | {len(tasks)} | {agreed.mean():.1%} | {by_parameter} |", flush=True)
