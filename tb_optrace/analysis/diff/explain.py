"""Sorts every node that differs into exactly one change.

A change starts at a node that changed in place, or that replaced another. The new
nodes that feed it join it, and so do the removed nodes that only it used.
"""

from collections.abc import Sequence

from tb_optrace.analysis.diff import changes as kinds
from tb_optrace.analysis.diff import evidence, verdicts
from tb_optrace.analysis.diff.changes import Change
from tb_optrace.analysis.diff.ledger import Ledger
from tb_optrace.analysis.diff.rewiring import explain_rewiring
from tb_optrace.analysis.diff.sides import PASS_THROUGH
from tb_optrace.model.flat import BRANCHES, LOOPS, Node


def explain(ledger: Ledger, roots: Sequence[str]) -> None:
    _opened_calls(ledger)
    undecided = _changed_in_place(ledger)
    undecided += _replaced(ledger)
    undecided += _added(ledger)
    _removed(ledger, roots)
    for change in undecided:
        verdicts.decide(ledger, change)
    explain_rewiring(ledger)


def _opened_calls(ledger: Ledger) -> None:
    pairing, opened = ledger.pairing, {}
    for node in ledger.before.order:
        other = pairing.pairs.get(node)
        if node.results is None or node in ledger or (other is not None and other.op == node.op):
            continue
        opened[node] = Change(kinds.INLINED, [node], [other] if other else [])
    for other, caller in pairing.plumbing_of.items():
        if caller in opened and other not in ledger and other not in pairing.originals:
            opened[caller].after.append(other)
    # A call is inlined only if something of it is left; else it is removed like any node.
    survivors = set()
    for node in (*pairing.pairs, *pairing.replacements):
        while node.caller is not None and node.caller not in survivors:
            node = node.caller
            survivors.add(node)
    for node, change in opened.items():
        if node.op in LOOPS and (change.after or node in survivors):
            change.kind = kinds.LOWERED
            change.sentence = "A loop became Enter, Merge, Switch, NextIteration and Exit nodes"
        elif node.op in BRANCHES and (change.after or node in survivors):
            change.kind = kinds.LOWERED
            change.sentence = "A conditional became its branches' nodes, behind Switch and Merge"
        elif change.after or node in survivors:
            change.sentence = "A call was replaced by the nodes of its function"
        else:
            continue
        ledger.add(change)


def _changed_in_place(ledger: Ledger) -> list[Change]:
    return [
        ledger.add(Change("", [node], [other]))
        for node in ledger.before.order
        if (other := ledger.pairing.pairs.get(node)) is not None
        and node not in ledger
        and other not in ledger
        and not ledger.is_same_op(node, other)
    ]


def _replaced(ledger: Ledger) -> list[Change]:
    """Removed nodes whose users now read another node."""
    pairing, undecided = ledger.pairing, []
    for node in ledger.before.order:
        other = pairing.replacements.get(node)
        if other is None or node in ledger:
            continue
        is_new = other not in pairing.originals and other not in ledger.after.plumbing
        is_copy = node.op in PASS_THROUGH or node.op == "IdentityN"
        if is_new and other not in ledger and not (is_copy and _has_replaced_source(ledger, node)):
            undecided.append(ledger.add(Change("", [node], [other])))
        elif is_new and not is_copy and (host := _fusion_into(ledger, other)):
            ledger.attach(host, before=node)
            host.before.insert(0, host.before.pop())  # The last op of a chain names it.
        else:
            ledger.add(verdicts.of_replaced(ledger, node, other))
    return undecided


def _fusion_into(ledger: Ledger, other: Node) -> Change | None:
    host = ledger.change_of(other)
    return host if host and not host.kind and evidence.fused_types(other) is not None else None


def _has_replaced_source(ledger: Ledger, node: Node) -> bool:
    return any(source in ledger.pairing.replacements for source in ledger.before.source_nodes(node))


def _added(ledger: Ledger) -> list[Change]:
    undecided = []
    for other in reversed(ledger.after.order):
        if other in ledger or other in ledger.pairing.originals:
            continue
        users = (ledger.change_of(user) for user in ledger.after.users.get(other.name, ()))
        host = next((change for change in users if change and not change.kind), None)
        # A cast or transpose between two ops is a cost of its own.
        if host and (other.op == "Const" or evidence.mark(other) not in ("layout", "precision")):
            ledger.attach(host, after=other)
        else:
            undecided.append(ledger.add(Change("", [], [other])))
    return undecided


def _removed(ledger: Ledger, roots: Sequence[str]) -> None:
    """Removed nodes that nothing stands in for: parts of a change below them, or unneeded."""
    before, pairing = ledger.before, ledger.pairing
    required = {before.nodes[name] for name in roots if name in before.nodes}
    # Without roots, what is left shows what was wanted.
    needed = before.reaching(required or pairing.pairs)
    for node in reversed(before.order):
        if node in ledger or node in pairing.pairs:
            continue
        if node not in needed:
            ledger.add(
                Change(kinds.PRUNED, [node], [], f"{node.op} was removed: no result needs it")
            )
            continue
        users = [user for user in before.users.get(node.name, ()) if user in needed]
        hosts = [change for user in users if (change := ledger.change_of(user))]
        host = next((change for change in hosts if _absorbs(ledger, change, node)), None)
        if host:
            ledger.attach(host, before=node)
        else:
            ledger.add(verdicts.of_removed(ledger, node, users, node in required))


def _absorbs(ledger: Ledger, change: Change, node: Node) -> bool:
    if evidence.is_stateful(node.op) or node.op in PASS_THROUGH:
        return node in ledger.constants and change.kind == kinds.FOLDED
    if change.kind:
        return node in ledger.constants and change.kind in (kinds.FOLDED, kinds.FORWARDED)
    # A node that became a constant or a copy did not take over the work above it.
    became = change.after[0].op
    return node in ledger.constants or became not in ("Const", "NoOp", *PASS_THROUGH)
