import pytest
import tensorflow as tf

from tb_optrace import probe, read_probes
from tests.support.training import named, record

both_modes = pytest.mark.parametrize("compiles", [False, True], ids=["graph", "xla"])


@both_modes
def test_a_probe_in_a_loop_is_readable_and_passes_gradients(compiles):
    @tf.function(jit_compile=compiles)
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            [y] = tf.while_loop(
                lambda _: True,
                lambda y: [probe("doubled", 2 * y, keep_value=True)],
                [x],
                maximum_iterations=3,
            )
        return tape.gradient(y, x)

    read_probes()
    assert function(tf.constant([1.0, 0.0])).numpy().tolist() == [8, 8]
    row = named(read_probes())["doubled"]
    assert (row["runs"], row["max"], row["zero_share"], row["value"]) == (3, 8, 0.5, [8, 0])


@both_modes
def test_a_branch_that_did_not_run_never_shows_a_stale_value(tmp_path, compiles):
    function = tf.function(
        lambda x: tf.cond(x > 0, lambda: probe("positive", x, keep_value=True), lambda: -x),
        jit_compile=compiles,
    )
    function(tf.constant(9.0))  # Outside any step.
    logs = record(tmp_path, lambda step: function(tf.constant([-1.0, 2.0, -1.0][step])))
    rows = [row for row in logs.values()["tensors"] if row["name"] == "positive"]
    assert [(row["status"], row["value"]) for row in rows] == [
        ("not run", None),
        ("finite", 2),
        ("not run", None),
    ]


def test_an_eager_probe_finds_a_nan_but_does_not_claim_its_origin(tmp_path):
    x = tf.constant([-1.0, 4.0])
    logs = record(tmp_path, lambda _: probe("root", tf.sqrt(x), keep_value=True), 2)
    first = logs.values()["first_non_finite"]
    assert (first["name"], first["cause"], first["value"]) == ("root", "probe", ["nan", 2])
    assert [op["type"] for op in logs.ops()] == ["Sqrt"]


def test_a_probed_function_can_be_saved(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: probe("saved", x) + 1, input_signature=[tf.TensorSpec([])])
    module.f(1.0)
    tf.saved_model.save(module, str(tmp_path))
    assert float(tf.saved_model.load(str(tmp_path)).f(1.0)) == 2


def test_wrong_arguments_raise_at_once():
    with pytest.raises(TypeError, match="name"):
        probe(tf.ones(1), "swapped")
    with pytest.raises(TypeError, match="real numbers"):
        probe("text", tf.constant("a"))
    with pytest.raises(ValueError, match="at most 256"):
        probe("large", tf.ones(257), keep_value=True)
