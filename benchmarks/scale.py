"""Many steps, ops, nodes, workers and events: `python -m benchmarks.scale FOLDER`."""

import dataclasses
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import tb_optrace
from benchmarks.reading import served, xprof
from benchmarks.report import line, ratios
from tb_optrace.analysis.diff.engine import diff_graphs
from tb_optrace.model.graph import Graphs
from tb_optrace.store.directory import DirectorySource
from tb_optrace.store.store import Store
from tests.support import synthetic
from tests.support.browser import Tab, chromium
from tests.support.server import tensorboard


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(what, small, large):
    times = [(seconds(large), seconds(small)) for _ in range(3)]
    line(f"ten times the {what}: time", ratios(*zip(*times, strict=True)), "x", 12)
    line(f"ten times the {what}: memory", peak_bytes(large) / peak_bytes(small), "x", 12)


def real_steps(logdir, count):
    """The recorded steps, over and over under new numbers."""
    store = Store(DirectorySource(logdir))
    [recording] = store.recordings()
    steps = [store.step(recording, slot) for slot in recording.steps]
    for number in range(count):
        step = steps[number % len(steps)]
        step.info = dataclasses.replace(step.info, step=number)
        yield step


def chain(nodes, optimized):
    """Dense layers end to end, five nodes each, fused or not."""
    rows = [("n0/relu", "Placeholder", "")]
    for n in range(1, nodes // 5):
        rows += [
            (f"n{n}/{name}", "Const", "", {"value": np.float32(n + k)})
            for k, name in ((0.25, "w"), (0.5, "b"))
        ]
        product = f"n{n - 1}/relu n{n}/w"
        if optimized:
            rows.append(
                (
                    f"n{n}/relu",
                    "_FusedMatMul",
                    f"{product} n{n}/b",
                    {"fused_ops": ["BiasAdd", "Relu"]},
                )
            )
        else:
            rows += [
                (f"n{n}/mul", "MatMul", product),
                (f"n{n}/add", "BiasAdd", f"n{n}/mul n{n}/b"),
                (f"n{n}/relu", "Relu", f"n{n}/add"),
            ]
    return synthetic.graph(*rows)


def long_run(folder, scratch):
    for count in (200, 2000):
        synthetic.write_steps(scratch / str(count), real_steps(folder / "resnet50/ours", count))
    tenfold("steps", *(lambda n=n: tb_optrace.load(scratch / n).heatmap() for n in ("200", "2000")))
    rounds = [
        (*served(scratch / "2000", "heatmap"), xprof(folder / "resnet50/xprof")[0])
        for _ in range(2)
    ]
    ours, megabytes, theirs = map(list, zip(*rounds, strict=True))
    line("2,000 ResNet-50 steps: heatmap", ours, "s")
    line("2,000 ResNet-50 steps: heatmap / XProf's table of 20", ratios(ours, theirs), "x", 1)
    line("2,000 ResNet-50 steps: TensorBoard's peak memory", megabytes, "MB")


def many_ops(scratch):
    for count in (10_000, 100_000):
        timed = [
            (synthetic.op(f"net/layer_{n // 20}/op_{n}", f"Type{n % 50}"), 1 + n % 7)
            for n in range(count)
        ]
        synthetic.write_steps(scratch / f"ops{count}", (synthetic.step(n, timed) for n in range(2)))
    tenfold(
        "ops", *(lambda n=n: tb_optrace.load(scratch / f"ops{n}").ops() for n in (10_000, 100_000))
    )
    graphs = [Graphs(chain(nodes, False), chain(nodes, True)) for nodes in (15_000, 150_000)]
    tenfold("nodes in a diff", *(lambda each=each: diff_graphs(each) for each in graphs))


def in_the_page(folder, scratch):
    for worker in range(64):
        steps = real_steps(folder / "transformer/ours", 100)
        synthetic.write_steps(
            scratch / "workers" / f"optrace@{worker}", steps, worker=f"worker-{worker}"
        )
    elapsed, megabytes = served(scratch / "workers", "heatmap", columns="worker")
    line("64 workers by 100 transformer steps: heatmap", elapsed, "s")
    line("64 workers by 100 transformer steps: TensorBoard's peak", megabytes, "MB")
    with chromium() as browser:
        with tensorboard(scratch / "workers", "--reload_interval", "600") as server:
            server.wait_for(tb_optrace.load(scratch / "workers").runs())
            line(
                "64 workers by 100 steps: the page, cold",
                seconds(lambda: Tab(browser, server.url).open(view="placement")),
                "s",
            )
        with tensorboard(scratch / "ops100000") as server:
            server.wait_for(tb_optrace.load(scratch / "ops100000").runs())
            tab = Tab(browser, server.url).open(view="timeline")
            frames = tab.frame.get_by_role("application").evaluate(
                """async element => {
                    const times = [];
                    for (const key of "+-".repeat(20)) {
                        const started = performance.now();
                        element.dispatchEvent(new KeyboardEvent("keydown", { key }));
                        await new Promise(requestAnimationFrame);
                        times.push(performance.now() - started);
                    }
                    return times;
                }"""
            )
            line(
                "timeline of 100,000 events: a frame while zooming", statistics.median(frames), "ms"
            )


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        long_run(Path(folder), Path(scratch))
        many_ops(Path(scratch))
        in_the_page(Path(folder), Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1])
