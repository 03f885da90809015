"""A data contract."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from lakesieve.stages.checks import Check, Evidence, Outcome, Status, message_of
from lakesieve.stages.kinds import READING_CHECK, Stage

if TYPE_CHECKING:
    from lakesieve.contracts.stage import Enforcement

WORST_FIRST: tuple[Status, ...] = ("error", "fail", "warn", "pass")


class Contract(Check):
    """Quarantines the rows that break a contract's rules, and fails the run when a rule is broken
    more often than it tolerates."""

    name = "contract"
    dimension = "validity"
    advice = "Correct the rows that break these rules, or agree a new contract."
    guarding_flag = "--contract"
    path: Path | None = Field(
        None, description="An ODCS contract, a JSON Schema or a Great Expectations suite."
    )
    table: str | None = Field(None, description="Which table, if an ODCS contract has several.")
    tolerance: float = Field(
        0, ge=0, le=1, description="The share of rows that may break a rule which states none."
    )

    @cached_property
    def stage(self) -> "Enforcement":
        """Read once, so that a run has one contract even if the file changes."""
        from lakesieve.contracts import loading
        from lakesieve.contracts.breaches import Checker
        from lakesieve.contracts.stage import Enforcement

        assert self.path
        return Enforcement(Checker(loading.load(self.path.expanduser(), self.table)))

    def stages(self) -> Sequence[Stage]:
        return [self.stage] if self.path else []

    def measured_checks(self) -> set[str]:
        """Those whose metrics it has rules on."""
        metrics = self.stage.checker.contract.metrics.values() if self.path else ()
        return {metric.partition(".")[0] for metric in metrics} - {"rows"}

    def judge(self, evidence: Evidence) -> Outcome:
        from lakesieve.contracts import changes, verdict
        from lakesieve.contracts.rules import Limit

        contract, figures = self.stage.checker.contract, evidence.figures
        unread = int(figures[f"{READING_CHECK}.unreadable"]) if evidence.as_is else 0
        judged = list(
            verdict.judgements(contract, evidence, Limit.tolerating(self.tolerance), unread)
        )
        notes = [(own.status, own.note) for own in judged if own.note and own.status != "pass"]
        if old := evidence.earlier.get("details"):
            versions = old["version"], contract.version
            if fault := changes.unannounced(old["fields"], contract.outline, versions):
                notes.insert(0, ("fail", fault))
        notes.sort(key=lambda own: WORST_FIRST.index(own[0]))
        rules = {
            own.rule.name: {"status": own.status, "severity": own.rule.severity, "value": own.value}
            | {
                "limit": own.limit and str(own.limit),
                "bound": own.limit and own.limit.in_rows(evidence.input_rows),
                "message": own.note,
            }
            for own in judged
        }
        return Outcome(
            notes[0][0] if notes else "pass",
            {
                "rules": len(judged),
                "broken_rules": sum(bool(own.note) for own in judged),
                "breaches": evidence.count("drop") + evidence.count("review"),
            },
            message_of([note for _, note in notes]),
            {**contract.identity(), "rules": rules, "fields": contract.outline},
            {
                f"rule={own.rule.name}": {"value": own.value}
                for own in judged
                if own.value is not None
            },
        )
