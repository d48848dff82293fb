import os
import platform
import subprocess
import sys

import pytest

import tb_optrace
from tb_optrace.queries.diff import open_graph
from tb_optrace.queries.entries import listed_graphs
from tb_optrace.queries.selection import Selection
from tb_optrace.store.directory import DirectorySource
from tb_optrace.store.store import Store
from tests.support.diffs import assert_accounted_for
from tests.support.training import named

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these are oneDNN's x86 ops"),
    pytest.mark.xdist_group("onednn"),
]


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onednn")
    command = [sys.executable, "-m", "tests.support.onednn_process", folder]
    subprocess.run(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}, check=True)
    return folder


def test_ops_merged_after_grappler_are_fusions_with_their_time(logdir):
    [graph] = tb_optrace.load(logdir).diff(passes=True)
    merges = [change for change in graph["changes"] if change["pass"] == "onednn"]
    assert {change["sentence"]: sorted(change["before"]) for change in merges} == {
        "Pad and Conv2D became one _MklNativePadWithConv2D": ["conv", "pad"],
        "Pad, Conv2D and BiasAdd became one _MklNativePadWithFusedConv2D": [
            "second_conv",
            "second_pad",
            "shift",
        ],
        "Conv2DBackpropFilter and BiasAddGrad became one _MklNativeConv2DBackpropFilterWithBias": [
            "bias_gradient",
            "filter_gradient",
        ],
    }
    assert all(change["kind"] == "fused" and change["time_us"] > 0 for change in merges)


def test_the_merged_graph_is_wired_as_it_ran(logdir):
    selection = Selection(Store(DirectorySource(logdir)))
    diff = open_graph(selection, listed_graphs(selection)[0]).diff
    assert_accounted_for(diff)
    nodes = diff.after.nodes
    assert nodes["reader"].inputs == [("filter_gradient", 1)]
    assert [tensor.node for tensor in nodes["conv"].inputs] == list(nodes["conv"].proto.input)


def test_onednn_ops_cost_what_their_members_would(logdir):
    ops = named(tb_optrace.load(logdir, step=1).ops())
    outputs, gradients, each = 2 * 32 * 34 * 8, 2 * 32 * 32 * 8, 2 * 3 * 3 * 16
    assert ops["norm"]["type"].startswith("_Mkl")
    assert [ops[name]["flops"] for name in ("conv", "shift", "filter_gradient", "norm")] == [
        outputs * each,
        outputs * (each + 1),
        gradients * (each + 1) - 8,
        gradients * 7,
    ]
