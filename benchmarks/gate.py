"""False alarms and catches of `compare --fail-above 10`, on real runs.

Run it as `python -m benchmarks.gate`.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tb_optrace
from benchmarks import models
from benchmarks.recording import Loop
from benchmarks.report import line
from tb_optrace.analysis.compare import regressions

PAIRS, STEPS, LIMIT, PLANTED = 20, 15, 10, 0.3


def record(loop, logdir):
    callback = loop.begin(tb_optrace.OpTraceCallback(logdir, every=1))
    for _ in range(STEPS):
        loop.step(callback)
    callback.on_train_end()
    return tb_optrace.load(logdir)


def slowed(function, seconds):
    def step(batches):
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            pass
        return function(batches)

    return step


def main():
    model, (x, y) = models.build("cnn")
    loop, rows = Loop(model, (x, y)), np.arange(round(len(x) * (1 + PLANTED))) % len(x)
    # A model of its own, since a second shape would make the first retrace.
    larger = Loop(models.build("cnn")[0], (x[rows], y[rows]))
    for _ in range(5):
        loop.step(), larger.step()
    real, found = loop.model.train_function, {"same": 0, "python": 0, "batch": 0}
    with tempfile.TemporaryDirectory() as scratch:
        for pair in range(PAIRS):
            folder = Path(scratch, str(pair))
            runs = {"same": record(loop, folder / "same")}
            base = record(loop, folder / "base")
            runs["batch"] = record(larger, folder / "batch")
            usual = statistics.median(step["wall_us"] for step in base.steps()) / 1e6
            loop.model.train_function = slowed(real, PLANTED * usual)
            runs["python"] = record(loop, folder / "python")
            loop.model.train_function = real
            for name, run in runs.items():
                found[name] += bool(regressions(base.comparison(run), LIMIT))
    line(f"gate: false alarms in {PAIRS} identical pairs", found["same"], at_most=1)
    line(f"gate: catches in {PAIRS} of 30% more time in Python", found["python"], at_least=19)
    line(f"gate: catches in {PAIRS} of a 30% larger batch", found["batch"], at_least=19)


if __name__ == "__main__":
    main()
