"""What became of each node of a graph. `engine.diff_graphs` is the way in.

`sides` flattens both graphs, `pairing` finds the nodes that are the same and what
replaced the others, and `explain` sorts every difference into a change.
"""
