"""Training rows that repeat the items of a test set."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lakesieve.engine import parts
from lakesieve.errors import InputError
from lakesieve.matching.leaks.findings import LATE, NO_TIME, PRIORITY, SHARED_GROUP
from lakesieve.matching.leaks.index import Index
from lakesieve.matching.leaks.reasons import DOUBTFUL, SURE, Bars
from lakesieve.matching.leaks.references import ITEMS, Indexed, ItemKeys, indexed
from lakesieve.matching.leaks.stage import LeakSearch
from lakesieve.records import times
from lakesieve.records.options import Encoding, Names, Reference, Time, listed
from lakesieve.stages.checks import Check, Evidence, Outcome, Status
from lakesieve.stages.kinds import FitStage, SideReader, Stage
from lakesieve.stages.workspace import Workspace


class Leakage(Check, FitStage):
    """Finds rows that copy, contain or rephrase an item of a reference, share a group with one,
    or are later than a cut-off. `curate` removes the sure ones, and `leakage` reports."""

    name = "leakage"
    dimension = "leakage"
    advice = "Do not report results on leaked test items, and review the doubtful rows."
    guarding_flag = "--against"
    against: Annotated[tuple[Reference, ...], BeforeValidator(listed)] = Field(
        (),
        description="The references: each a path, or a mapping with `path` and any of `text`, "
        "`id`, `encoding` and `header`.",
    )
    text: Names = Field((), description="The question's columns, in references that have them.")
    encoding: Encoding | None = Field(None, description="Of the references, if not UTF-8.")
    cutoff: Time = Field(
        None, description="Rows with a later `time` leak. By default, the references' earliest."
    )
    threshold: float = Field(
        0.8, ge=0.2, le=1, description="The least Jaccard similarity of a near copy."
    )
    containment: float = Field(
        0.85, ge=0.5, le=1, description="The least share of a question that a row contains."
    )
    rephrasing: float = Field(
        0.24, ge=0, le=1, description="The least score of a rephrasing; 0 does not look for any."
    )
    semantic: bool = Field(False, description="Also compare vectors. `semantic` turns it on.")
    semantic_rephrasing: float = Field(
        0.395, ge=0, le=1, description="The least score of a rephrasing, by vectors and words."
    )
    translation: float = Field(0.42, ge=0, le=1, description="The least score of a translation.")
    doubtful: Literal["review", "drop"] = Field(
        "review", description="What `curate` does with rephrasings and matches that are not sure."
    )
    warn_share: float = Field(
        0.005, ge=0, le=1, description="`leakage` warns from this share of a reference's items."
    )
    fail_share: float = Field(0.02, ge=0, le=1, description="It fails above this share.")
    max_shared_group_rows: int = Field(
        0, ge=0, description="It fails when more rows share a group with a reference."
    )
    max_late_share: float = Field(
        0.001, ge=0, le=1, description="It fails when a larger share of the rows is late."
    )

    def is_on(self) -> bool:
        return bool(self.against or self.cutoff)

    def reasons(self) -> Sequence[str]:
        return PRIORITY

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        from lakesieve.meaning import leaks

        options, references = workspace.options, list(dict.fromkeys(self.against))
        cutoff = times.cutoff(self.cutoff, options)
        (folder := workspace.folder() / "items").mkdir(parents=True)
        built: list[Indexed] = []
        embedded = []
        for number, given in enumerate(references):
            own = {"text": given.text or self.text, "encoding": given.encoding or self.encoding}
            with read(given.model_copy(update=own), ItemKeys(number, not self.cutoff)) as table:
                built.append(indexed(table, number, folder))
                embedded += [leaks.items_of(table, workspace)] if self.semantic else []
        if built and (lacking := set(options.group).difference(*(b.groups for b in built))):
            raise InputError(f"no reference has the group column {min(lacking)!r}")
        if options.time and not self.cutoff:
            cutoff = min((b.earliest for b in built if b.earliest is not None), default=None)
            if cutoff is None:
                raise InputError(f"no reference has a time in {options.time!r}: pass --cutoff")
        workspace.announce("indexing the references")
        blocks = [block for own in built for block in own.blocks]
        return LeakSearch(
            Index.of(blocks, folder.parent) if blocks else None,
            parts.written(folder, ITEMS, [name for own in built for name in own.files]),
            [reference.path for reference in references],
            Bars(
                self.threshold,
                self.containment,
                self.rephrasing,
            ),
            cutoff,
            self.dropped,
            leaks.Search(embedded, self.semantic_rephrasing, self.translation)
            if embedded
            else None,
        )

    @property
    def dropped(self) -> tuple[str, ...]:
        return (*SURE, SHARED_GROUP, LATE, *(DOUBTFUL if self.doubtful == "drop" else ()))

    def judge(self, evidence: Evidence) -> Outcome:
        names = dict.fromkeys(reference.path for reference in self.against)
        slices = {name: _figures(evidence, name) for name in names}
        metrics = _figures(evidence, None) | evidence.by_reason()
        metrics["leaked_share"] = max((own["leaked_share"] for own in slices.values()), default=0)
        remaining = _rows(
            evidence, None, (*DOUBTFUL, NO_TIME), SURE if evidence.audit else self.dropped
        )
        notes = self._faults(metrics, slices) if evidence.audit else []
        if remaining:
            notes.append(("warn", f"rows that may leak are marked for review: {remaining:,}"))
        if crowded := evidence.state["crowded", None, None]:
            metrics["crowded_anchors"] = crowded
            notes.append(("warn", "items made only of shared phrases may be missed in longer text"))
        statuses = {status for status, _ in notes}
        status: Status = "fail" if "fail" in statuses else "warn" if statuses else "pass"
        counts = {f"items of {name}": _shown(_items(evidence, name)) for name in names}
        details = {"references": slices, "cutoff": _cutoff(evidence), "counts": counts}
        by_slice = {f"reference={name}": own for name, own in slices.items()}
        return Outcome(status, metrics, "; ".join(n for _, n in notes) or None, details, by_slice)

    def _faults(
        self, metrics: dict[str, float], slices: dict[str, dict[str, float]]
    ) -> list[tuple[str, str]]:
        faults = []
        for name, own in slices.items():
            leaked, share = own["leaked_items"], own["leaked_share"]
            if leaked and share >= min(self.warn_share, self.fail_share):
                note = f"{leaked:,} of the {own['items']:,} items of {name} leaked ({share:.1%})"
                faults.append(("fail" if share > self.fail_share else "warn", note))
        if (shared := metrics["shared_group_rows"]) > self.max_shared_group_rows:
            faults.append(("fail", f"{shared:,} rows share a group with a reference"))
        if metrics["late_share"] > self.max_late_share:
            faults.append(("fail", f"{metrics['late_rows']:,} rows are later than the cut-off"))
        return faults


def _rows(
    evidence: Evidence, reference: str | None, having: Sequence[str], lacking: Sequence[str] = ()
) -> int:
    return sum(
        count
        for (kind, name, reasons), count in evidence.state.items()
        if (kind, name) == ("rows", reference) and reasons & {*having} and not reasons & {*lacking}
    )


def _items(evidence: Evidence, reference: str | None) -> dict[str, int]:
    """By status, for one reference or for all."""
    items = dict.fromkeys(["leaked", "doubtful", "clean"], 0)
    for (kind, name, status), count in evidence.state.items():
        if kind == "items" and reference in (None, name):
            items[status] = items.get(status, 0) + count
    return items


def _shown(items: dict[str, int]) -> dict[str, int]:
    return {status.replace("_", " "): count for status, count in items.items()}


def _figures(evidence: Evidence, reference: str | None) -> dict[str, float]:
    items = Counter(_items(evidence, reference))
    leaking = _rows(evidence, reference, SURE)
    figures = {
        "items": items.total(),
        "leaked_items": items["leaked"],
        "leaked_share": items["leaked"] / max(items.total(), 1),
        "doubtful_items": items["doubtful"],
        "clean_items": items["clean"],
        "leaking_rows": leaking,
        "leaking_row_share": evidence.share(leaking),
        "doubtful_rows": _rows(evidence, reference, DOUBTFUL, SURE),
        "shared_group_rows": _rows(evidence, reference, [SHARED_GROUP]),
    }
    late = _rows(evidence, None, [LATE])
    return (
        figures if reference else figures | {"late_rows": late, "late_share": evidence.share(late)}
    )


def _cutoff(evidence: Evidence) -> str | None:
    return next((time for kind, _, time in evidence.state if kind == "cutoff"), None)
