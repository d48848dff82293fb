import gzip
import itertools
import json

import pytest
import tensorflow as tf

from tests.support.training import cli, record


@pytest.fixture
def logs(tmp_path):
    @tf.function
    def step(x):
        quick, slow = tf.tanh(x[:1, :1], name="quick"), x
        for number in range(3):
            slow = tf.matmul(slow, x, name=f"slow{number}")
        return tf.add(quick, slow, name="join")

    x = tf.random.normal((700, 700))
    return record(tmp_path, lambda _: step(x), 4)


def test_the_critical_path_follows_the_graph_through_the_last_input(logs):
    events = logs.timeline()
    path = [event["name"] for event in events if event["critical"]]
    join = next(event for event in events if event["name"] == "join")
    ends = {
        e["name"]: e["start_us"] + e["duration_us"]
        for e in events
        if e["name"] in ("quick", "slow2")
    }
    expected = (
        ["slow0", "slow1", "slow2", "join"] if ends["slow2"] > ends["quick"] else ["quick", "join"]
    )
    assert [name for name in path if name.startswith(("slow", "quick", "join"))] == expected
    assert join["start_us"] >= max(ends.values()) - 0.05


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_export_has_every_event_and_they_nest_on_each_track(logs, tmp_path, name):
    assert cli("export", tmp_path, "--out", tmp_path / name)[0] == 0
    data = (tmp_path / name).read_bytes()
    events = json.loads(gzip.decompress(data) if name.endswith("gz") else data)["traceEvents"]
    ops = [event for event in events if event.get("cat") == "op"]
    assert len(ops) == sum(op["count"] for op in logs.ops())
    assert sum(event["dur"] for event in ops) == pytest.approx(
        sum(step["op_us"] for step in logs.steps())
    )
    named_tracks = {
        (event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"
    }
    for track in {(event["pid"], event["tid"]) for event in ops}:
        assert track in named_tracks
        own = sorted((e["ts"], e["ts"] + e["dur"]) for e in ops if (e["pid"], e["tid"]) == track)
        assert all(first[1] <= second[0] + 1e-6 for first, second in itertools.pairwise(own))


def test_an_export_that_cannot_be_written_is_one_line(logs, tmp_path):
    status, _, err = cli("export", tmp_path, "--out", tmp_path / "missing" / "trace.json")
    assert (status, err.count("\n")) == (2, 1)
