"""Time and memory of one fit as its conditions grow in number."""

import functools
import itertools
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import armid
from benchmarks.peers import FLAWED, median_seconds
from benchmarks.scale import command


def recording_of(conditions: int, rate: int = 1000, is_flawed: bool = False) -> armid.Recording:
    """The default design's 24 pulses in each."""
    design = armid.Design.from_dict(FLAWED if is_flawed else {}).changed(
        {"measurement.rate": rate, "protocol.repeats": 3}
    )
    each = [armid.simulate(design, seed) for seed in range(conditions)]
    return armid.read(
        pd.concat(own.to_frame().assign(condition=f"c{at}") for at, own in enumerate(each)), each[0].setup
    )


def peak_of_a_fit(recording: armid.Recording) -> float:
    """In MiB, beyond what the program and the recording take."""
    tracemalloc.start()
    armid.fit(recording).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def many_conditions(quick: bool) -> Iterator[str]:
    for counts in [(1, 2)] if quick else [(2, 20), (6, 60)]:
        recordings = list(map(recording_of, counts))
        seconds = median_seconds(
            *(lambda own=own: armid.fit(own).summary() for own in recordings), rounds=1 if quick else 3
        )
        memory = list(map(peak_of_a_fit, recordings))
        yield (
            f"fit and summary, {counts[0]} and {counts[1]} conditions: {seconds[0]:.2f} and {seconds[1]:.2f} s, "
            f"{seconds[1] / seconds[0]:.1f} times; {memory[0]:.0f} and {memory[1]:.0f} MiB, {memory[1] / memory[0]:.1f} times"
        )
    with tempfile.TemporaryDirectory() as folder:
        for rig, rate in () if quick else itertools.product(("flawless", "flawed"), (200, 1000)):
            recording_of(30, rate, rig == "flawed").save(path := Path(folder) / f"{rig}-{rate}.csv")
            yield "armid fit, 30 conditions at {} Hz, {} rig: {:.1f} s, {:.0f} MiB".format(
                rate, rig, *command("fit", path)
            )
            options = [["--json"], ["--plot", path.with_suffix(".png")], ["--method", "output-error"]]
            for option in options if rig == "flawed" else ():
                yield "    with {}: {:.1f} s, {:.0f} MiB".format(option[0], *command("fit", path, *option))


def varying_conditions(quick: bool) -> Iterator[str]:
    """Models in which each condition has many parameters: 30 trials of 1 s of stochastic force at 200 Hz in each."""
    protocol = {"kind": "stochastic", "band": [1, 15], "duration": 1, "waveforms": 30, "repeats": 1}
    design = armid.Design.from_dict({"protocol": protocol, "measurement": {"rate": 200}})
    counts = (1, 2) if quick else (1, 5, 20)
    each = [armid.simulate(design, seed) for seed in range(counts[-1])]
    tables = [recording.to_frame().assign(condition=f"c{number}") for number, recording in enumerate(each)]
    tables = [table.assign(effort=table["trial"].astype(int) % 7) for table in tables]
    recordings = [armid.read(pd.concat(tables[:count]), each[0].setup) for count in counts]
    for name, value in (("vary", "time"), ("covariates", ["effort"]), ("profile", [0, 0.2, 0.4, 0.6, 0.8, 1])):
        fits = [functools.partial(armid.fit, recording, **{name: value}) for recording in recordings]
        one, *others = median_seconds(*fits, rounds=1 if quick else 5, clock=time.process_time)
        ratios = [
            f"{count} take {seconds / one:.1f} times that" for count, seconds in zip(counts[1:], others, strict=True)
        ]
        yield f"fit with {name}: 1 condition takes {one:.2f} s, {', '.join(ratios)}"


def cold_start(quick: bool) -> Iterator[str]:
    example = Path(__file__).parents[2] / "data" / "example.csv"
    for arguments in () if quick else (["--help"], ["fit", example], ["check", example]):
        seconds = min(command(*arguments)[0] for _ in range(3))
        yield f"armid {arguments[0]} from a cold start: {seconds:.2f} s"
