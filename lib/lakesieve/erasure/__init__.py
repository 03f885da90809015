"""Forgetting rows: finding every trace of them in a lake, and erasing it."""
