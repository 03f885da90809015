"""Putting rows on the sides of a split, with every related row on the same side."""
