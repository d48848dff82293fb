"""A watched copy of one of a Keras model's step functions."""

import types
from collections.abc import Callable
from typing import Any

from tb_optrace.capture.values.watch import OpFilter, Watched

_MAX_WRAPPERS = 3


def watched_copy(function: Any, wants: OpFilter, depth: int = 0) -> Callable[..., Any] | None:
    """None if there is no tf.function in it, as with `run_eagerly=True`.

    Keras 3 keeps its tf.functions in the closures of plain functions, which check for the
    end of the data. Those are copied with the watched functions in their place.
    """
    if hasattr(function, "get_concrete_function"):
        return Watched(function, wants)
    if not isinstance(function, types.FunctionType) or depth > _MAX_WRAPPERS:
        return None
    cells = function.__closure__ or ()
    copies = [watched_copy(cell.cell_contents, wants, depth + 1) for cell in cells]
    if not any(copies):
        return None
    closure = tuple(
        types.CellType(copy) if copy else cell for copy, cell in zip(copies, cells, strict=True)
    )
    return types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, closure
    )
