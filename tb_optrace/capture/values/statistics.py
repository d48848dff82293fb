"""The TensorFlow ops that reduce tensors to rows of statistics. See model/values.py."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tb_optrace.model import values as model
from tb_optrace.model.names import OWN_SCOPE

STATS_TYPE = tf.float64
_STATS_SPEC = tf.TensorSpec([None, model.COLUMNS], STATS_TYPE)
_IS_ADDED = np.arange(model.COLUMNS) < model.LEAST
_IS_FIRST_BAD = np.arange(model.COLUMNS) == model.FIRST_BAD_RUN


def thorough(rows: Any) -> Any:
    """A row of statistics for each row of a matrix, whatever it holds."""
    rows = _widened(rows)
    is_finite, infinity = tf.math.is_finite(rows), tf.constant(np.inf, rows.dtype)
    # The squares of float32 values overflow long before the values do.
    finite = tf.cast(tf.where(is_finite, rows, tf.zeros((), rows.dtype)), STATS_TYPE)
    nans, infinities = _count(tf.math.is_nan(rows)), _count(tf.math.is_inf(rows))
    elements = tf.cast(tf.shape(rows, tf.int64)[1], STATS_TYPE)
    ones = tf.ones_like(nans)
    columns = [
        ones,
        ones * elements,
        nans,
        infinities,
        _count(tf.equal(rows, 0)),
        tf.reduce_sum(finite, 1),
        tf.reduce_sum(tf.square(finite), 1),
        tf.reduce_min(tf.where(is_finite, rows, infinity), 1),
        -tf.reduce_max(tf.where(is_finite, rows, -infinity), 1),
        tf.where(
            nans + infinities > 0, tf.constant(0, STATS_TYPE), tf.constant(np.inf, STATS_TYPE)
        ),
    ]
    return tf.stack([tf.cast(column, STATS_TYPE) for column in columns], 1)


def quick(rows: Any, is_single: bool) -> Any:
    """The same in a few vectorized passes, which turns to `thorough` only if it has to."""
    wide = _widened(rows)

    def squares(matrix: Any) -> Any:
        # L2Loss is half the sum of squares, in one pass.
        return 2 * tf.nn.l2_loss(matrix)[None] if is_single else tf.reduce_sum(tf.square(matrix), 1)

    squared, least, greatest = squares(wide), tf.reduce_min(wide, 1), tf.reduce_max(wide, 1)
    measured = [squares(tf.sign(wide)), tf.reduce_sum(wide, 1), squared, least, greatest]
    measured = tf.cast(tf.stack(measured, 1), STATS_TYPE)
    elements = tf.cast(tf.shape(rows, tf.int64)[1], STATS_TYPE)
    # Squares that overflowed or underflowed, and counts past float32's integers, would be wrong.
    nonzero, squared = measured[:, 0], measured[:, 2]
    is_sound = (squared < np.inf) & (squared >= nonzero * 1e-30) & (nonzero < 2.0**24)

    def assembled() -> Any:
        placed = np.zeros((5, model.COLUMNS))
        columns = [model.ZEROS, model.SUM, model.SQUARES, model.LEAST, model.NEGATED_GREATEST]
        placed[range(5), columns] = -1, 1, 1, 1, -1
        sized = np.isin(range(model.COLUMNS), (model.ELEMENTS, model.ZEROS)).astype(float)
        constant = np.where(_IS_FIRST_BAD, np.inf, np.arange(model.COLUMNS) == model.RUNS)
        return tf.matmul(measured, placed) + (elements * sized + constant)

    return tf.cond(tf.reduce_all(is_sound) & (elements > 0), assembled, lambda: thorough(rows))


def merge(earlier: Any, later: Any) -> Any:
    runs_before = earlier[:, model.RUNS : model.RUNS + 1] * _IS_FIRST_BAD.astype(float)
    return tf.where(_IS_ADDED, earlier + later, tf.minimum(earlier, later + runs_before))


@functools.cache
def reducer(dtype: int, is_compiled: bool, is_single: bool) -> Any:
    """A ConcreteFunction from a matrix to its statistics. XLA fuses the thorough passes."""

    def reduce(rows: Any) -> Any:
        return thorough(rows) if is_compiled else quick(rows, is_single)

    return _traced(reduce, tf.TensorSpec([None, None], tf.as_dtype(dtype)))


@functools.cache
def merger() -> Any:
    def merge_runs(earlier: Any, later: Any) -> Any:
        return merge(earlier, later)

    return _traced(merge_runs, _STATS_SPEC, _STATS_SPEC)


def _traced(function: Any, *specs: Any) -> Any:
    function.__name__ = f"{OWN_SCOPE}_{function.__name__}"
    # Inlined, each of thousands of calls would be optimized on its own.
    attributes = {"_noinline": True}
    with tf.init_scope(), tf.device(None):
        traced = tf.function(function, autograph=False, experimental_attributes=attributes)
        return traced.get_concrete_function(*specs)


def _widened(rows: Any) -> Any:
    return rows if rows.dtype in (tf.float32, tf.float64) else tf.cast(rows, tf.float32)


def _count(mask: Any) -> Any:
    return tf.cast(tf.reduce_sum(tf.cast(mask, tf.int64), 1), STATS_TYPE)
