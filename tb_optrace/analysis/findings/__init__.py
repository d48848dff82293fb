"""What to fix, each with its evidence. `rank.findings` is the way in."""
