"""Exports: shards for trainers, and the files that describe them."""
