"""What holds for every diff."""

import collections


def assert_accounted_for(diff):
    counts = collections.Counter(
        node for change in diff.changes for node in (*change.before, *change.after)
    )
    assert set(counts.values()) <= {1}
    assert len(set(diff.pairs.values())) == len(diff.pairs)
    unchanged = {node: other for node, other in diff.pairs.items() if node not in counts}
    assert all(node.op == other.op and other not in counts for node, other in unchanged.items())
    assert set(diff.before.nodes.values()) <= {*counts, *unchanged}
    assert set(diff.after.nodes.values()) <= {*counts, *unchanged.values()}
    assert all(change.kind and change.sentence for change in diff.changes)
