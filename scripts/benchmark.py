"""Speed and memory, on one thread: the figures of docs/performance.md."""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))

import argparse
import functools
from pathlib import Path

from benchmarks import conditions, joints, muscles, peers, scale

PARTS = {
    "peers": peers.simulator_and_regressor,
    "output-error": peers.output_error,
    "muscles": muscles.six_muscles,
    "conditions": conditions.many_conditions,
    "varying": conditions.varying_conditions,
    "joints": joints.seven_joints,
    "start": conditions.cold_start,
    "runs": scale.many_runs,
    "recording": scale.long_recording,
    "reading": scale.reading,
    "cutting": scale.cutting,
    "study": scale.whole_study,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to check that it runs")
    parser.add_argument("--opensim", type=Path, metavar="SCRIPT", help="time this recorder of OpenSim's arm26 too")
    options = parser.parse_args()
    PARTS["muscles"] = functools.partial(muscles.six_muscles, opensim_script=options.opensim)
    for name in options.parts or PARTS:
        for line in PARTS[name](options.quick):
            print(line, flush=True)
