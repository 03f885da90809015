"""Rows that a model's chat template and tokenizer would spoil."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator

from lakesieve.errors import InputError
from lakesieve.profiles import charts
from lakesieve.records import display
from lakesieve.records.dialogues import Dialogue, dialogue_of
from lakesieve.records.options import Names, Path
from lakesieve.records.originals import formed
from lakesieve.records.problems import UnreadableError
from lakesieve.records.trainer_layouts import require_whole
from lakesieve.stages.checks import Check, Evidence, Outcome, Status, message_of
from lakesieve.stages.kinds import MODEL_TOKENS, FitStage, Measure, RowStage, SideReader, Stage
from lakesieve.stages.rows import Flag, Rows
from lakesieve.stages.workspace import Workspace

if TYPE_CHECKING:
    from lakesieve.models.chat_tokenizers import Files

UNCHECKED = "not_checked"
OF_ROWS = ("truncated", "answer_cut_away", "special_token", "too_many_answers")
# On most rows, these mean that the template is wrong for the data or for its own model.
OF_TEMPLATES = (
    *("refused", "missing_bos", "doubled_bos", "missing_eos", "doubled_eos", "prompt_mismatch"),
    *("text_dropped", UNCHECKED),
)
CHATS_AT_ONCE = 512


class Template(Check, FitStage):
    """Renders each chat with a model's template and tokenizes it, as a trainer would. It counts
    tokens and those that carry loss, and marks rows that would be cut off or rendered wrongly."""

    name = "template"
    advice = "Raise the maximum length, mend the template, or list the reason in `template.drop`."
    tokenizer: Path = Field(None, description="A model's folder, or its name on the Hub.")
    file: Path = Field(None, description="A Jinja file to use in place of the model's template.")
    max_length: int | None = Field(
        None, ge=1, description="Where the trainer cuts rows off; by default the model's length."
    )
    drop: Names = Field((), description="The reasons for which `curate` and `mix` remove a row.")
    max_faulty: float = Field(
        0.5, ge=0, le=1, description="Fail when a fault of the template is in more of the rows."
    )

    @field_validator("drop")
    @classmethod
    def _known(cls, reasons: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := {*reasons} - {*OF_ROWS, *OF_TEMPLATES}:
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(OF_ROWS + OF_TEMPLATES)}")
        return reasons

    def is_on(self) -> bool:
        return bool(self.tokenizer)

    def reasons(self) -> Sequence[str]:
        return OF_ROWS + OF_TEMPLATES

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        from lakesieve.lake.folder import Lake
        from lakesieve.models import chat_tokenizers

        assert self.tokenizer and workspace.lake
        workspace.announce("loading the tokenizer")
        files = chat_tokenizers.fetched(self.tokenizer, self.file)
        length, now = self.max_length or files.loaded.max_length, files.loaded.fingerprint()
        checks = (own["checks"].get(self.name, {}) for own in Lake(workspace.lake).summaries())
        before = next((own["details"] for own in checks if "details" in own), None)
        change = before and chat_tokenizers.change(before, now)
        workspace.facts[self.name] = _Facts(now, length, files.loaded.adds_bos, change)
        # Workers on other machines see the scratch folder, but not this one's cache.
        (copy := workspace.folder()).write_bytes(files.tokenizer.read_bytes())
        return _Rendering(replace(files, tokenizer=copy), length, self.drop)

    def judge(self, evidence: Evidence) -> Outcome:
        state, facts, found = evidence.state, evidence.facts, evidence.by_reason()
        sizes = {int(key): rows for key, rows in state.items() if key.isdigit()}
        rows = sum(sizes.values()) + found.get("refused", 0) + found.get(UNCHECKED, 0)
        rows = max(rows, *found.values(), 1)
        metrics: dict[str, float] = {
            **{f"tokens_{key}": own for key, own in charts.statistics(sizes).items()},
            "truncated_share": found.get("truncated", 0) / rows,
            "loss_share": state["loss"] / max(state["seen"], 1),
            "tokenizer_changed": int(bool(facts.change)),
            "bos_added_twice": state["bos"] * facts.adds_bos,
        }
        notes = [facts.change] * bool(facts.change) + [
            f"{reason.replace('_', ' ')}: {count:,} of {rows:,} rows"
            for reason, count in found.items()
        ]
        if metrics["bos_added_twice"]:
            notes.append("template and tokenizer both add BOS: train with add_special_tokens=False")
        is_wrong = any(found.get(reason, 0) > self.max_faulty * rows for reason in OF_TEMPLATES)
        status: Status = "fail" if is_wrong else "warn" if notes else "pass"
        shown = {n: metrics.get(f"tokens_{n}", 0) for n in ("total", "p50", "p99", "max")}
        shown |= {
            "share cut off": metrics["truncated_share"],
            "share with loss": metrics["loss_share"],
        }
        details = facts.fingerprint | {"max_length": facts.max_length, "counts": {"tokens": shown}}
        chart = charts.by_size(*np.array([*sizes.items()]).T) if sizes else {}
        titled = {"Rows by length, in the model's tokens": chart}
        return Outcome(status, metrics | found, message_of(notes), details, charts=titled)


@dataclass(frozen=True)
class _Facts:
    fingerprint: dict[str, Any]
    max_length: int | None
    adds_bos: bool
    change: str | None


@dataclass(frozen=True)
class _Rendering(RowStage, Measure):
    files: "Files"
    max_length: int | None
    dropped: Sequence[str]

    is_slow: ClassVar[bool] = True
    columns: ClassVar[pa.Schema] = pa.schema(
        dict.fromkeys([MODEL_TOKENS, "_model_seen", "_model_loss", "_model_bos"], pa.int64())
    )

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        from lakesieve.delivery.sequences import Ruler

        ruler, (said, flags) = Ruler(self.files.loaded, self.max_length), self._said(rows)
        places, figures = [*said], np.zeros((len(self.columns), len(rows)), np.int64)
        for start in range(0, len(places), CHATS_AT_ONCE):
            own = places[start : start + CHATS_AT_ONCE]
            for row, found in zip(own, ruler.measured([said[n] for n in own]), strict=True):
                figures[:, row] = found.tokens, found.seen, found.loss, found.starts_with_bos
                flags += [self._flag(row, *fault) for fault in found.faults.items()]
        rows.notes.update(zip(self.columns.names, figures, strict=True))
        return rows, flags

    def _flag(self, row: int, reason: str, detail: str) -> Flag:
        return Flag(row, reason, "drop" if reason in self.dropped else "review", detail)

    def _said(self, rows: Rows) -> tuple[dict[int, Dialogue | str], list[Flag]]:
        said: dict[int, Dialogue | str] = {}
        flags, documents = [], []
        for row, (stored, form) in enumerate(formed(rows.batch)):
            if form.shape.get("text") or rows.options.text:
                documents.append(row)
                continue
            try:
                require_whole(dialogue := dialogue_of(stored, form))
                said[row] = dialogue
            except UnreadableError as problem:
                flags.append(self._flag(row, UNCHECKED, problem.detail))
        if said and not self.files.loaded.has_template:
            raise InputError(
                f"{self.files.name} has no chat template: give one with --chat-template FILE"
            )
        texts = display.said(rows.content).take(documents).to_pylist() if documents else []
        return said | dict(zip(documents, texts, strict=True)), flags

    def measure(self, described: pa.Table) -> Counter[str]:
        totals = {n: pc.sum(described[f"_model_{n}"]).as_py() or 0 for n in ("seen", "loss", "bos")}
        sizes, rows = pc.value_counts(described[MODEL_TOKENS].drop_null()).flatten()
        counted = zip(sizes.to_pylist(), rows.to_pylist(), strict=True)
        return Counter(totals | {str(size): count for size, count in counted if size})
