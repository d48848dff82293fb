import numpy as np
import pytest
import tensorflow as tf

from tb_optrace.ingest.scrub import scrub
from tb_optrace.model.graph import CONTENT_HASH, Graphs
from tests.support.synthetic import graph


def scrubbed(value):
    built = graph(("c", "Const", "", {"value": value}))
    built.library.function.add().node_def.extend(built.node)
    scrub(Graphs(built))
    assert built.node[0] == built.library.function[0].node_def[0]
    return built.node[0]


@pytest.mark.parametrize(
    "value",
    [np.array([1.5, 2.5], "float32"), np.arange(100), np.array([b"secret", b"names"], object)],
)
def test_weights_and_data_leave_only_type_shape_and_hash(value):
    node = scrubbed(value)
    assert {field.name for field, _ in node.attr["value"].tensor.ListFields()} == {
        "dtype",
        "tensor_shape",
    }
    assert node.attr[CONTENT_HASH].s != scrubbed(value[::-1].copy()).attr[CONTENT_HASH].s


@pytest.mark.parametrize(
    "value", [np.float32(0.5), np.array([0, 2, 1]), np.ones((50, 50), "float32")]
)
def test_scalars_axes_and_fills_stay(value):
    tensor = tf.make_tensor_proto(0)
    tensor.ParseFromString(scrubbed(value).attr["value"].tensor.SerializeToString())
    np.testing.assert_array_equal(tf.make_ndarray(tensor), value)
