"""Which pass first touched each node, and so which pass is behind each change."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from tb_optrace.analysis.diff import changes as kinds
from tb_optrace.analysis.diff.changes import Change
from tb_optrace.analysis.diff.sides import Side, plain_name
from tb_optrace.model.flat import flatten
from tb_optrace.model.graph import Graphs, input_node

_NUMBERING = re.compile(r"(?<=/_)\d+|(?<=__cf__)\d+")


def inferred_roots(graphs: Graphs) -> list[str]:
    """For a graph that names no results: the nodes that nothing reads, in the graph that ran."""
    written = {node.name for node in graphs.before.node}
    ran = [node for node in graphs.after.node if node.name in written] or graphs.before.node
    read = {input_node(name) for node in ran for name in node.input}
    fetched = {input_node(n.input[0]) for n in graphs.after.node if n.op == "_Retval" and n.input}
    return sorted(({node.name for node in ran} - read) | (fetched & written))


def _key(name: str) -> str:
    return _NUMBERING.sub("", plain_name(name))


class History:
    def __init__(self, graph: GraphDef) -> None:
        # The first pass that changed what a node is, what it reads, and what it waits for.
        self._first: tuple[dict[str, str], ...] = ({}, {}, {})
        self._graph = graph
        self._states = _states(graph)

    def add(self, name: str, graph: GraphDef) -> None:
        states = _states(graph)
        absent = (None, None, None)
        for key in self._states.keys() | states.keys():
            old, new = self._states.get(key, absent), states.get(key, absent)
            for first, old_part, new_part in zip(self._first, old, new, strict=True):
                # Inlining rewires every node of a function, which is no change of its own.
                if old_part != new_part and (name != "function" or old[0] != new[0]):
                    first.setdefault(key, name)
        self._graph, self._states = graph, states

    def result(self, ran: GraphDef) -> dict[str, Any]:
        replayed, real = _census(self._graph), _census(ran)
        return {
            "first": self._first,
            "agreement": (replayed & real).total() / max(1, (replayed | real).total()),
        }


def _states(graph: GraphDef) -> dict[str, tuple[Hashable, Hashable, Hashable]]:
    side = Side(flatten(graph))
    return {
        _key(node.name): (
            (node.op, len(node.inputs), side.attributes(node)),
            tuple((_key(tensor.node), tensor.port) for tensor in node.inputs),
            frozenset(map(_key, node.controls)),
        )
        for node in side.nodes.values()
    }


def _census(graph: GraphDef) -> Counter[tuple[str, str]]:
    """Which of several equal constants survives is arbitrary, so those go unnamed."""
    nodes = (node for node in graph.node if node.op not in ("_Arg", "_Retval", "Placeholder"))
    return Counter(("" if node.op == "Const" else _key(node.name), node.op) for node in nodes)


def pass_of(change: Change, first: list[Mapping[str, str]]) -> str | None:
    """None if the replay did not make this change."""
    itself, inputs, controls = first
    if change.kind in (kinds.INLINED, kinds.LOWERED):
        return "function"
    if change.kind in (kinds.COMPILED, kinds.MOVED):
        return None
    before, after = ([_key(node.name) for node in side] for side in (change.before, change.after))
    for key in (*before[:1], *after, *before[1:]):
        if key in itself:
            return itself[key]
    is_about_order = change.kind == kinds.PRUNED
    return (controls if is_about_order else inputs).get(before[0]) if before else None
