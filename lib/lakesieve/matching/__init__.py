"""Candidates, verification and keepers."""
