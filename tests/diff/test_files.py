import numpy as np
import pytest
import tensorflow as tf

from tb_optrace.model import remote_fused_pb2
from tests.support.synthetic import graph
from tests.support.training import cli, cli_json

FLOAT = {"T": tf.float32}
NODES = [
    ("x", "Placeholder", "", {"dtype": tf.float32}),
    ("two", "Const", "", {"dtype": tf.float32, "value": np.float32(2)}),
    ("copy", "Identity", "x", FLOAT),
    ("y", "RealDiv", "copy two", FLOAT),
    ("z", "Tanh", "y", FLOAT),
]


def saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.SerializeToString()
    )
    return tmp_path / name


def test_every_container_and_way_of_saving_reads_alike(tmp_path):
    plain = graph(*NODES)
    meta = tf.compat.v1.MetaGraphDef(
        graph_def=tf.compat.v1.GraphDef.FromString(plain.SerializeToString())
    )
    text = f"# Größe\n{plain}"
    indented = "".join(f"  {line}\n" for line in str(meta).splitlines())
    forms = [
        meta,
        str(meta).encode(),
        f"saved_model_schema_version: 1\nmeta_graphs {{\n{indented}}}\n".encode(),
        *(text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "latin-1")),
        *(text.replace("\n", ending).encode() for ending in ("\r\n", "\r")),
    ]
    before = saved(tmp_path, "plain.pb", plain)
    for form in forms:
        [diff] = cli_json("diff", before, saved(tmp_path, "other", form))
        assert (diff["source"], diff["before_nodes"], diff["after_nodes"], diff["changes"]) == (
            "file",
            5,
            5,
            [],
        )


def test_one_file_is_optimized_and_its_passes_are_named(tmp_path):
    [diff] = cli_json("diff", saved(tmp_path, "g.pb", graph(*NODES)), "--passes")
    assert (diff["source"], diff["agreement"]) == ("replayed", 1)
    found = {change["before"][0]: (change["kind"], change["pass"]) for change in diff["changes"]}
    assert found == {"copy": ("forwarded", "pruning"), "y": ("rewritten", "constfold")}


def test_a_saved_model_with_a_function_is_optimized(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: tf.tanh(x) / 2.0, input_signature=[tf.TensorSpec([5])])
    tf.saved_model.save(module, str(tmp_path), signatures=module.f)
    [diff] = cli_json("diff", tmp_path)
    assert {"inlined", "rewritten", "pruned"} <= {change["kind"] for change in diff["changes"]}
    assert diff["explained"] == 1


def test_dangling_inputs_and_unknown_ops_are_ordinary(tmp_path):
    before = saved(
        tmp_path, "a.pb", graph(("a", "PriorBox", "gone"), ("b", "Flatten", "a missing:1"))
    )
    after = saved(tmp_path, "b.pb", graph(("a", "PriorBox", "gone"), ("b", "Flatten", "a other")))
    assert [change["before"] for change in cli_json("diff", before, after)[0]["changes"]] == [["b"]]
    [alone] = cli_json("diff", before)
    assert ("PriorBox" in alone["note"], alone["changes"]) == (True, [])


@pytest.mark.parametrize(
    "content", [b"", b"hello", bytes(range(256)), b"node { name: ", b'{"node": []}']
)
def test_a_file_that_is_no_graph_gets_one_line(tmp_path, content):
    status, out, err = cli(
        "diff", saved(tmp_path, "bad.pb", content), saved(tmp_path, "g.pb", graph(*NODES))
    )
    assert (status, out, err.count("\n"), "bad.pb" in err) == (2, "", 1, True)


def test_a_remote_fused_graph_opens_without_its_weights(tmp_path):
    secret = np.array([1.25, 2.5, 7.75], "float32")
    info = remote_fused_pb2.Info(
        graph=graph(*NODES[2:4], ("weights", "Const", "", {"value": secret})).SerializeToString(),
        inputs=["x:0"],
        outputs=["y:0"],
        executor="hexagon",
        executor_parameters=secret.tobytes(),
        input_types=[{"dtype": 1, "shape": tf.TensorShape([1, 3]).as_proto().SerializeToString()}],
    )
    fused = (
        "remote",
        "RemoteFusedGraphExecute",
        "x two",
        {"serialized_remote_fused_graph_execute_info": info.SerializeToString()},
    )
    after = graph(*NODES[:2], fused, ("z", "Tanh", "remote", FLOAT))
    [diff] = cli_json(
        "diff", saved(tmp_path, "a.pb", graph(*NODES)), saved(tmp_path, "b.pb", after)
    )

    assert [(c["kind"], sorted(c["before"]), c["after"]) for c in diff["changes"]] == [
        ("compiled", ["copy", "y"], ["remote"])
    ]
    [subgraph] = diff["subgraphs"]
    assert (subgraph["executor"], [node["name"] for node in subgraph["nodes"]]) == (
        "hexagon",
        ["copy", "y", "weights"],
    )
    assert subgraph["inputs"] == [{"name": "x:0", "dtype": "float32", "shape": [1, 3]}]
    assert secret.tobytes().decode(errors="replace") not in str(subgraph["attributes"])


def test_a_tensorrt_engine_opens(tmp_path):
    after = graph(
        *NODES[:2],
        ("engine", "TRTEngineOp", "x two", {"segment_funcdef_name": "segment"}),
        ("z", "Tanh", "engine", FLOAT),
    )
    function = after.library.function.add(node_def=graph(*NODES[2:4]).node)
    function.signature.name = "segment"
    [diff] = cli_json(
        "diff", saved(tmp_path, "a.pb", graph(*NODES)), saved(tmp_path, "b.pb", after)
    )
    assert [change["kind"] for change in diff["changes"]] == ["compiled"]
    assert [(s["executor"], len(s["nodes"])) for s in diff["subgraphs"]] == [("TensorRT", 2)]


def test_every_real_graph_equals_itself(shared_data):
    files = [f for f in shared_data.glob("*/*.pb*") if "xplane" not in f.name]
    assert len(files) == 6
    for file in files:
        assert cli_json("diff", file, file)[0]["changes"] == []


@pytest.mark.parametrize(("name", "nodes"), [("DS_CNN_S.pb", 152), ("LSTM_S.pb", 117)])
def test_real_frozen_graphs_are_explained(shared_data, name, nodes):
    [diff] = cli_json("diff", shared_data / "arm-kws" / name)
    assert (diff["before_nodes"], diff["explained"]) == (nodes, 1)
    assert "fused" in {change["kind"] for change in diff["changes"]}


def test_the_real_tensorrt_model_has_two_engines(shared_data):
    folder = shared_data / "serving-trt"
    [diff] = cli_json("diff", folder / "gpu.saved_model.pb", folder / "gpu_trt.saved_model.pb")
    assert (diff["before_nodes"], diff["after_nodes"]) == (58, 14)
    assert [subgraph["executor"] for subgraph in diff["subgraphs"]] == ["TensorRT"] * 2
