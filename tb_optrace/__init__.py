"""What TensorFlow really ran in a step, and what the optimizer did to the graph.

The public names load on first use: TensorBoard imports this package at start-up,
and must not pay for TensorFlow or fail without it.
"""

import importlib
from typing import TYPE_CHECKING

from tb_optrace.errors import OpTraceError, OpTraceWarning

if TYPE_CHECKING:
    from tb_optrace import summary
    from tb_optrace.capture.callback import OpTraceCallback
    from tb_optrace.logs import load

__version__ = "0.1.0"
__all__ = ["OpTraceCallback", "OpTraceError", "OpTraceWarning", "load", "summary"]

_HOMES = {
    "OpTraceCallback": "tb_optrace.capture.callback",
    "load": "tb_optrace.logs",
}


def __getattr__(name: str) -> object:
    if name == "summary":
        return importlib.import_module("tb_optrace.summary")
    if name in _HOMES:
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value
    raise AttributeError(f"module 'tb_optrace' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
