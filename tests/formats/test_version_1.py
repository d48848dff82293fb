"""These files were written by the first release. Never write them again."""

import pytest

import tb_optrace
from tests.support.fuzzing import VERSION_1
from tests.support.training import named


def test_it_opens_whole():
    logs = tb_optrace.load(VERSION_1)
    assert {row["run"]: (row["steps"], row["value_steps"]) for row in logs.runs()} == {
        "keras": ([0, 1, 2], []),
        "watched": ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
        "xla": ([0, 1], []),
    }
    ops = logs.ops()
    assert (len(ops), sum(op["count"] for op in ops)) == (91, 332)
    assert sum(op["total_us"] or 0 for op in ops) == pytest.approx(58871.17)
    graphs = logs.diff()
    assert [(g["run"], g["compile_mode"], g["before_nodes"], g["after_nodes"]) for g in graphs] == [
        ("watched", "graph", 446, 424),
        ("watched", "watch", 91, 446),
        ("keras", "graph", 119, 61),
        ("xla", "xla", 119, 32),
    ]
    assert all(graph["changes"] for graph in graphs)
    assert named(logs.select(run="keras").ops())["mlp/hidden/Relu"]["flops"] == 3 * 4 * 16 * (
        2 * 8 + 2
    )

    first = logs.values()["first_non_finite"]
    assert (first["step"], first["name"], first["source"][0]["function"]) == (
        4,
        "head/Log",
        "train_step",
    )
    assert any("never reached" in notice["text"] for notice in logs.notices())
    assert logs.losses() == []
