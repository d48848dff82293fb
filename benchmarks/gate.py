"""False alarms and catches of `compare --fail-above 10`, on real runs.

Run it as `python -m benchmarks.gate`.
"""

import statistics
import tempfile
import time
from pathlib import Path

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
    loop = Loop(*models.build("cnn"))
    for _ in range(5):
        loop.step()
    real, alarms, catches = loop.model.train_function, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for pair in range(PAIRS):
            same, base = (record(loop, Path(scratch, f"{name}{pair}")) for name in ("same", "base"))
            usual = statistics.median(step["wall_us"] for step in base.steps()) / 1e6
            loop.model.train_function = slowed(real, PLANTED * usual)
            slower = record(loop, Path(scratch, f"slower{pair}"))
            loop.model.train_function = real
            alarms += bool(regressions(base.comparison(same), LIMIT))
            catches += bool(regressions(base.comparison(slower), LIMIT))
    line(f"gate: false alarms in {PAIRS} identical pairs", alarms, at_most=1)
    line(f"gate: catches of a 30% slowdown in {PAIRS} pairs", catches, at_least=19)


if __name__ == "__main__":
    main()
