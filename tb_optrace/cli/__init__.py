"""The tb-optrace command."""
