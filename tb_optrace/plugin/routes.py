"""Each route, as a function from its parameters to its answer. See docs/http.md."""

from collections.abc import Callable
from typing import Any

from tb_optrace.analysis import heatmap as heatmaps
from tb_optrace.analysis.compare import LABELS
from tb_optrace.analysis.cost.estimate import coverage
from tb_optrace.analysis.ops import GROUPINGS, Row, filter_rows, group_rows
from tb_optrace.analysis.values import heatmap as value_maps
from tb_optrace.plugin import graph_routes
from tb_optrace.plugin.params import Params
from tb_optrace.queries import compare, diff, ops, overview, placement, steps, timeline, values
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
    rows = ops.op_table(selection, "op", exact, params.optional("search") or "")
    return {
        "steps": selection.usage.steps,
        "cost_coverage": coverage(rows),
        "rows": group_rows(rows, by),
    }


def _op(params: Params) -> Row:
    function, device = params.optional("function"), params.optional("device")
    return ops.op_detail(params.selection(), params.required("name"), function, device)


def _values(params: Params) -> Row:
    selection = params.selection()
    heatmap = values.heatmap(
        selection,
        params.choice("rows", value_maps.ROWS),
        params.choice("statistic", value_maps.STATISTICS),
        params.choice("phase", value_maps.PHASES),
        params.optional("search") or "",
    )
    return values.diagnosis(selection) | {"heatmap": heatmap}


def _tensors(params: Params) -> list[Row]:
    exact = {name: value for name in ("name", "layer", "phase") if (value := params.optional(name))}
    return filter_rows(values.tensor_rows(params.selection()), exact)


def _compare(params: Params) -> Row:
    return compare.compare(
        params.selection("base_"), params.selection(), params.choice("by", LABELS)
    )


def _placement(params: Params) -> Row:
    return placement.placement(params.selection(), params.optional("target"))


def _trace(params: Params) -> Row:
    return {"traceEvents": list(timeline.trace_events(params.selection()))}


ROUTES: dict[str, Callable[[Params], Any]] = {
    "runs": _runs,
    "steps": _steps,
    "overview": lambda params: overview.overview(params.selection()),
    "heatmap": _heatmap,
    "ops": _ops,
    "op": _op,
    "graphs": lambda params: diff.graph_rows(params.selection()),
    "diff": graph_routes.diff,
    "drawing": graph_routes.drawing,
    "node": graph_routes.node,
    "nodes": graph_routes.nodes,
    "passes": graph_routes.passes,
    "placement": _placement,
    "timeline": lambda params: timeline.timeline(params.selection(), params.integer("step")),
    "trace.json": _trace,
    "compare": _compare,
    "compare_graphs": lambda p: compare.compare_graphs(p.selection("base_"), p.selection()),
    "values": _values,
    "tensors": _tensors,
}

DOWNLOADS: dict[str, Callable[[Params], list[Row]]] = {
    "steps": lambda params: steps.step_rows(params.selection()),
    "heatmap": lambda params: heatmaps.as_rows(_heatmap(params)),
    "ops": lambda params: _ops(params)["rows"],
    "diff": lambda params: graph_routes.diff(params)["changes"],
    "fallbacks": lambda params: _placement(params)["fallbacks"],
    "transfers": lambda params: _placement(params)["transfers"],
    "compare": lambda params: _compare(params)["rows"],
    "tensors": _tensors,
}
