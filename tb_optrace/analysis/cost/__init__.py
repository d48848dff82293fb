"""FLOPs and bytes moved, from an op's shapes."""
