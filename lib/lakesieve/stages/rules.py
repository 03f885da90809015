"""A check that is a set of named rules, each with its own severity."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from lakesieve.kernels.jit import Array
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Flag, Rows

# YAML reads a bare `off` as false.
Action = Annotated[Literal["drop", "review", "off"], BeforeValidator(lambda v: v or "off")]
# Gives the rows that break it. A row where it gives DOUBTFUL is at most marked.
Rule = Callable[[Rows], Array]
SURE, DOUBTFUL = 1, 2


def rule(action: str, description: str) -> Any:
    """The description is also the finding's detail."""
    return Field(action, description=description)


class Rules(Check, RowStage):
    # Each is named like its setting, which is also the finding's reason.
    rules: ClassVar[Sequence[Rule]]

    def is_on(self) -> bool:
        return any(getattr(self, found.__name__) != "off" for found in self.rules)

    def reasons(self) -> Sequence[str]:
        return [own.__name__ for own in self.rules if getattr(self, own.__name__) != "off"]

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        flags = []
        for broken_by in self.rules:
            reason = broken_by.__name__
            if (action := getattr(self, reason)) != "off":
                verdicts, detail = broken_by(rows), type(self).model_fields[reason].description
                flags += [
                    Flag(row, reason, action if verdicts[row] == SURE else "review", detail or "")
                    for row in np.flatnonzero(verdicts).tolist()
                ]
        return rows, flags

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.tally())
