"""A finding with its rows, ready to be shown."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lakesieve.records import json_text
from lakesieve.records.display import Shown, Turn
from lakesieve.stages.kinds import SUGGESTED


class Example(NamedTuple):
    finding: Mapping[str, Any]
    # None where the lake does not hold the text.
    row: Shown | None
    related: Shown | None = None
    related_title: str = "The row that it matches"

    @property
    def hunks(self) -> list[dict[str, str]]:
        """What an edit changed."""
        is_edit = self.finding["action"] == "edit"
        found = json_text.structure(self.finding["detail"] or "") if is_edit else None
        return found if type(found) is list else []

    @property
    def suggestion(self) -> str | None:
        """The label that the finding proposes."""
        detail: str = self.finding["detail"] or ""
        return detail.removeprefix(SUGGESTED) if detail.startswith(SUGGESTED) else None

    @property
    def remark(self) -> str | None:
        return None if self.hunks else self.finding["detail"]


def with_item(example: Example, questions: Mapping[str, str]) -> Example:
    """A leak's detail is the item's place, and then the passage of the row that repeats it."""
    if example.related or (question := questions.get(example.finding["related_id"])) is None:
        return example
    place, _, passage = (example.finding["detail"] or "").partition(" | ")
    finding = {**example.finding, "detail": example.row and f"The passage: {passage}"}
    row = example.row or Shown.of_text(passage)
    # In a chat, it is a user who asks the question.
    role = "user" if any(own.role == "user" for own in row.turns) else "document"
    return Example(finding, row, Shown([Turn(role, question)], None, {}, place), "The test item")
