"""The TensorFlow ops that reduce tensors to rows of statistics. See model/values.py."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tb_optrace.model import values as model
from tb_optrace.model.names import OWN_SCOPE

STATS_TYPE = tf.float64
_STATS_SPEC = tf.TensorSpec([None, model.COLUMNS], STATS_TYPE)
_LEAST_SQUARES = 1e-25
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
    """The same in a few vectorized passes, which turns to `thorough` only if it has to.

    It runs for hundreds of tensors a step, so the number of its ops matters as much as their size.
    """
    wide = _widened(rows)

    def half_squares(matrix: Any) -> Any:
        return tf.nn.l2_loss(matrix) if is_single else tf.reduce_sum(tf.square(matrix), 1) / 2

    axis, halved = None if is_single else 1, half_squares(wide)
    elements = tf.cast(tf.size(rows, tf.int64) if is_single else tf.shape(rows)[1], wide.dtype)
    # Squares that overflowed or underflowed, and counts past float32's integers, would be wrong.
    is_sound = tf.clip_by_value(halved, _LEAST_SQUARES, wide.dtype.max) == halved
    is_sound = (is_sound & (elements < 2.0**24)) if is_single else tf.reduce_all(is_sound)

    def assembled() -> Any:
        one = tf.ones_like(halved)
        # Dividing is vectorized, unlike Sign and the cast of a comparison.
        half_zeros = elements / 2 - half_squares(tf.math.divide_no_nan(wide, wide))
        sums = [
            one,
            one * elements,
            0 * one,
            0 * one,
            half_zeros,
            tf.reduce_sum(wide, axis),
            halved,
        ]
        extremes = [tf.reduce_min(wide, axis), tf.reduce_max(wide, axis), np.inf * one]
        columns = tf.cast(tf.stack([*sums, *extremes], -1), STATS_TYPE)
        return columns * np.array([[1.0, 1, 1, 1, 2, 1, 2, 1, -1, 1]])

    # As a call, the thorough ops cost nothing when they are skipped.
    return tf.cond(
        is_sound, assembled, lambda: reducer(rows.dtype.as_datatype_enum, True, False)(rows)
    )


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
