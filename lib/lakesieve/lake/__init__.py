"""The tables of a lake, its lock, and how a run is published."""
