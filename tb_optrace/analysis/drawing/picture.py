"""The boxes and edges on show: some scopes opened, or a few nodes with their neighbours."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tb_optrace.analysis.diff.timing import NodeTimes
from tb_optrace.analysis.drawing.tree import Box, Tree
from tb_optrace.analysis.drawing.units import AFTER, BEFORE, Unit
from tb_optrace.analysis.ops import Row
from tb_optrace.model.flat import Node
from tb_optrace.model.names import device_name

# More take too long to lay out, and cannot be read anyway.
MAX_BOXES = 300
_OPENING_BOXES = 18
_MAX_FOCUSED = 60
_MAX_NEIGHBOURS = 4
_EDGES_PER_BOX = 4


def scopes(tree: Tree, times: NodeTimes, opened: Sequence[int] | None) -> Row:
    """`opened` numbers boxes, oldest first; the oldest are closed if there are too many."""
    wanted = _opening(tree, times) if opened is None else opened
    is_open, count = {tree.root: None}, len(tree.root.children)
    for number in reversed(wanted):
        needed = [box for box in _lineage(tree, number) if box not in is_open and box.children]
        if count + (more := sum(len(box.children) for box in needed)) <= MAX_BOXES:
            is_open.update(dict.fromkeys(needed))
            count += more
    edges = [
        edge
        for box in is_open
        for edge in _edge_rows(tree.edges.get(box, {}), _EDGES_PER_BOX * len(box.children))
    ]
    shown = [child for box in is_open for child in box.children]
    return {
        "boxes": [_box_row(box, times, box in is_open, box.parent) for box in shown],
        "edges": edges,
        "open": [box.number for box in reversed(is_open) if box is not tree.root],
        "left_out": 0,
    }


def neighbourhood(tree: Tree, times: NodeTimes, nodes: Iterable[Node], with_neighbours: bool = True) -> Row:
    union = tree.union
    wanted = list(dict.fromkeys(union.unit_of[node] for node in nodes))
    focused = set(wanted[:_MAX_FOCUSED])
    shown, taken = dict.fromkeys(wanted[:_MAX_FOCUSED]), Counter[tuple[Unit, bool]]()
    left_out = set(wanted[_MAX_FOCUSED:])
    for source, target in union.edges if with_neighbours else ():
        for near, far in ((source, target), (target, source)):
            if near in focused and far not in shown:
                taken[near, near is source] += 1
                if taken[near, near is source] <= _MAX_NEIGHBOURS and len(shown) < 2 * _MAX_FOCUSED:
                    shown[far] = None
                else:
                    left_out.add(far)
    edges = {
        (tree.leaf_of[source], tree.leaf_of[target]): sides
        for (source, target), sides in union.edges.items()
        if source in shown and target in shown
    }
    boxes = [_box_row(tree.leaf_of[unit], times, False, None) for unit in shown]
    for row, unit in zip(boxes, shown, strict=True):
        row["label"], row["focused"] = unit.path, unit in focused
    rows = _edge_rows(edges, _EDGES_PER_BOX * MAX_BOXES)
    return {"boxes": boxes, "edges": rows, "open": [], "left_out": len(left_out - shown.keys())}


def _lineage(tree: Tree, number: int) -> list[Box]:
    found, box = [], tree.boxes[number] if 0 < number < len(tree.boxes) else None
    while box is not None:
        found.append(box)
        box = box.parent
    return found


def _opening(tree: Tree, times: NodeTimes) -> list[int]:
    """Opens the scopes that hold the most, for as long as the picture stays small."""

    def weight(box: Box) -> float:
        units = list(box.units())
        # The model's own layers say more than their gradients or the optimizer's updates do.
        is_model = not box.label.startswith(("gradient", "(")) and not box.label.endswith(" ops")
        has_layers = sum(bool(c.children) and not c.label.endswith(" ops") for c in box.children) > 1
        time_us = times.total(unit.after for unit in units if unit.after)
        return (time_us or len(units) / 1000) * is_model * (has_layers or len(closed) == 1)

    opened, closed = list[int](), list(tree.root.children)
    while candidates := [
        (score, box.number)
        for box in closed
        if box.children and len(closed) + len(box.children) <= _OPENING_BOXES and (score := weight(box))
    ]:
        box = tree.boxes[max(candidates)[1]]
        opened.append(box.number)
        closed = [other for other in closed if other is not box] + box.children
    return opened


def _edge_rows(edges: dict[tuple[Box, Box], int], limit: int) -> list[Row]:
    return [
        {"from": a.number, "to": b.number, "before": bool(sides & BEFORE), "after": bool(sides & AFTER)}
        for (a, b), sides in list(edges.items())[:limit]
    ]


def _box_row(box: Box, times: NodeTimes, is_open: bool, parent: Box | None) -> Row:
    units = list(box.units())
    statuses = Counter(unit.status for unit in units)
    after = [unit.after for unit in units if unit.after]
    return {
        "id": box.number,
        "parent": parent.number if parent and parent.parent else None,
        "label": box.label,
        "is_scope": box.unit is None,
        "open": is_open,
        "focused": False,
        "before": _side_row([unit.before for unit in units if unit.before], box),
        "after": _side_row(after, box),
        **{status: statuses[status] for status in ("removed", "added", "changed")},
        "change": box.unit.change if box.unit else None,
        "time_us": times.total(after),
    }


def _side_row(nodes: list[Node], box: Box) -> Row | None:
    if not nodes:
        return None
    devices = Counter(node.proto.device for node in nodes if node.proto.device)
    return {
        "nodes": len(nodes),
        "name": nodes[0].name if box.unit else None,
        "type": nodes[0].op if box.unit else None,
        "devices": list(dict.fromkeys(device_name(name) for name, _ in devices.most_common())),
    }
