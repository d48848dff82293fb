"""Each route, as a function from its parameters to its answer. See docs/http.md."""

from collections.abc import Callable
from typing import Any

from tb_optrace.analysis import heatmap as heatmaps
from tb_optrace.analysis.ops import GROUPINGS, Row
from tb_optrace.plugin.params import Params
from tb_optrace.queries import diff, ops, steps
from tb_optrace.queries.selection import Selection


def _runs(params: Params) -> list[Row]:
    return steps.recording_rows(Selection(params.store))


def _steps(params: Params) -> Row:
    selection = params.selection()
    return {"steps": steps.step_rows(selection), "notices": steps.notices(selection)}


def _heatmap(params: Params) -> Row:
    options = heatmaps.Options(
        params.choice("rows", heatmaps.ROWS),
        params.choice("columns", heatmaps.COLUMNS),
        params.choice("measure", heatmaps.UNITS),
        params.flag("relative"),
        params.integer("max_columns", least=1) or heatmaps.Options.max_columns,
    )
    return ops.heatmap(params.selection(), options)


def _ops(params: Params) -> Row:
    selection, by = params.selection(), params.choice("by", GROUPINGS)
    exact = {name: value for name in GROUPINGS[1:] if (value := params.optional(name))}
    rows = ops.op_table(selection, by, exact, params.optional("search") or "")
    return {"steps": selection.usage.steps, "rows": rows}


def _op(params: Params) -> Row:
    function, device = params.optional("function"), params.optional("device")
    return ops.op_detail(params.selection(), params.required("name"), function, device)


def _graphs(params: Params) -> list[Row]:
    return diff.graph_rows(params.selection())


def _diff(params: Params) -> Row:
    return diff.graph_diff(params.selection(), params.required("graph"))


ROUTES: dict[str, Callable[[Params], Any]] = {
    "runs": _runs,
    "steps": _steps,
    "heatmap": _heatmap,
    "ops": _ops,
    "op": _op,
    "graphs": _graphs,
    "diff": _diff,
}

DOWNLOADS: dict[str, Callable[[Params], list[Row]]] = {
    "steps": lambda params: steps.step_rows(params.selection()),
    "ops": lambda params: _ops(params)["rows"],
    "diff": lambda params: _diff(params)["changes"],
}
