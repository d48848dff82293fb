"""Applies the cost rules to executed ops."""

import functools
import importlib.metadata
import re
from collections.abc import Callable

from tb_optrace.analysis.cost.operands import Operands
from tb_optrace.analysis.cost.rules import RULES, Rule
from tb_optrace.analysis.ops import Cost, Row
from tb_optrace.model.graph import Graphs
from tb_optrace.model.names import EAGER
from tb_optrace.model.step import Op, Role

UNKNOWN = Cost(None, None)
ENTRY_POINT_GROUP = "tb_optrace_costs"
_COPY = Role.COPY  # Slow to look up for each of many ops.
_ONEDNN = re.compile(r"^_Mkl(?:Native)?")


@functools.cache
def _load_extensions() -> None:
    """A package's rules reach TensorBoard and the CLI, which run none of the user's code."""
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()


class Estimator:
    def __init__(self, graphs_of: Callable[[Op], Graphs | None]) -> None:
        _load_extensions()
        self._graphs_of = graphs_of
        self._by_shapes: dict[tuple[str, str], Cost] = {}

    def cost(self, op: Op) -> Cost:
        # One kernel is a part of its op, or several ops at once, and an eager op has no shapes.
        if op.kernel or op.function == EAGER or op.role is _COPY:
            return UNKNOWN
        if (known := self._by_shapes.get((op.type, op.shapes))) is not None:
            return known
        rule = _rule_for(op.type)
        operands = Operands(op, self._graphs_of)
        try:
            cost = Cost(*rule(operands)) if rule else UNKNOWN
        except (LookupError, ArithmeticError, ValueError):  # Also shapes that do not fit the rule.
            cost = UNKNOWN
        if not operands.needed_graph:
            self._by_shapes[op.type, op.shapes] = cost
        return cost


def _rule_for(op_type: str) -> Rule | None:
    """oneDNN's form of an op does the same work."""
    names = (op_type, _ONEDNN.sub("", op_type), _ONEDNN.sub("_", op_type))
    return next((RULES[name] for name in names if name in RULES), None)


def coverage(rows: list[Row]) -> float | None:
    """The share of op time whose FLOPs are known."""
    known_us = unknown_us = 0.0
    for row in rows:
        if row["flops"] is None:
            unknown_us += row["total_us"] or 0
        else:
            known_us += row["total_us"] or 0
    total_us = known_us + unknown_us
    return known_us / total_us if total_us else None
