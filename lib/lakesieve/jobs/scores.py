"""A run's score on each dimension of quality, from what its checks declare."""

from collections.abc import Mapping, Sequence
from typing import Any

from lakesieve.stages.checks import DIMENSIONS, Check, Evidence, Outcome, Score

IN_WORDS = {"drop": "removals", "review": "marks", "edit": "edits"}


def scores(
    checks: Sequence[Check], outcomes: Mapping[str, Outcome], evidence: Mapping[str, Evidence]
) -> dict[str, dict[str, Any] | None]:
    """None where a dimension was not measured."""
    ran = [own for own in checks if outcomes[own.name].status not in ("skipped", "error")]
    found: dict[str, Score | None] = dict.fromkeys(DIMENSIONS)
    for dimension in dict.fromkeys(own.dimension for own in ran if own.dimension):
        found[dimension] = _by_findings(
            [own for own in ran if own.dimension == dimension], evidence
        )
    # Where two checks give a score, the earlier one's counts.
    for check in reversed(ran):
        found |= outcomes[check.name].scores
    return {
        name: own and {"score": 100 * min(max(own.share, 0), 1), "formula": own.formula}
        for name, own in found.items()
    }


def _by_findings(checks: Sequence[Check], evidence: Mapping[str, Evidence]) -> Score | None:
    rows = evidence[checks[0].name].input_rows
    count = sum(evidence[own.name].count(action) for own in checks for action in own.scored)
    kinds = " and ".join(dict.fromkeys(IN_WORDS[action] for own in checks for action in own.scored))
    names = ", ".join(own.name for own in checks)
    formula = f"100 less the {kinds} per 100 rows: {count:,} in {rows:,}. Checks: {names}."
    return Score(1 - count / rows, formula) if rows else None
