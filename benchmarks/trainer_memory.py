"""The trainer's memory over many captures.

Run it as `python -m benchmarks.trainer_memory [MODEL] [CAPTURES]`.
"""

import sys
import tempfile
from pathlib import Path

import tb_optrace
from benchmarks import models
from benchmarks.recording import Loop
from benchmarks.report import line


def resident_megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main(name="mlp", captures="2000"):
    loop, marks = Loop(*models.build(name)), []
    with tempfile.TemporaryDirectory() as scratch:
        callback = loop.begin(tb_optrace.OpTraceCallback(scratch, every=2))
        for _ in range(4):
            for _ in range(int(captures) // 2):
                loop.step(callback)
            marks.append(resident_megabytes())
        callback.on_train_end()
    listed = ", ".join(f"{mark:.0f}" for mark in marks)
    line(
        f"{name}: growth over {captures} captures, by quarter {listed} MB",
        marks[-1] - marks[0],
        "MB",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
