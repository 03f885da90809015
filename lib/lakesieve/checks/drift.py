"""Rows that are distributed otherwise than a baseline's."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from lakesieve.errors import InputError
from lakesieve.lake.folder import SUMMARY
from lakesieve.lake.tables import PROFILES
from lakesieve.profiles import profile
from lakesieve.profiles.charts import charts_of, diversity
from lakesieve.profiles.measuring import profile_of
from lakesieve.profiles.stage import Profiles, Profiling, stored_profile
from lakesieve.records.layouts import folded
from lakesieve.records.options import Baseline, Names
from lakesieve.stages.checks import Check, Evidence, Outcome, Status, message_of
from lakesieve.stages.kinds import FitStage, SideReader, Stage, TableStage
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import place_of

if TYPE_CHECKING:
    from lakesieve.profiles.comparison import Feature


class Drift(Check, FitStage):
    """Stores a profile of the kept rows, and compares it with a baseline, or on append with the
    rows that the lake held. Drift fails `drift`, and makes other jobs warn."""

    name = "drift"
    advice = "Ask whoever supplies the data what changed, before you train on it."
    sums_all_rows = True
    enabled: bool = Field(True, description="Profile and compare.")
    baseline: Annotated[
        str | None, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)
    ] = Field(None, description="A file or table to compare with, or a lake's `runs/RUN_ID`.")
    slices: Names = Field((), description="Also compare within each value of these columns.")
    ignore: Names = Field((), description="Columns and features that may drift.")
    limit: float = Field(0.1, ge=0, description="The distance from which a feature has drifted.")
    limits: dict[str, Annotated[float, Field(ge=0)]] = Field(
        {}, description="Other limits, by column or feature."
    )
    false_alarms: float = Field(
        0.03, gt=0, le=1, description="The most that a run may alarm by chance, over all features."
    )

    def needed_columns(self) -> Sequence[str]:
        return self.slices

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        if not self.baseline:
            return Profiling(self.slices, None)
        run = place_of(self.baseline).resolve()
        if (run / SUMMARY).is_file() and run.parent.name == "runs":
            if workspace.redaction not in (
                None,
                json.loads((run / SUMMARY).read_bytes())["redaction"],
            ):
                raise InputError(
                    f"{self.baseline} is not redacted as this lake is, and would be quoted"
                )
            own = stored_profile(run)
        else:
            with read(Baseline(path=self.baseline), TableStage()) as table:
                own = profile_of(table.rows, self.slices, table.workspace)
        if not own:
            raise InputError(f"the baseline {self.baseline} has no rows, or no stored profile")
        sliced = {key.partition("=")[0] for key in own}
        if lacking := [name for name in self.slices if folded(name) not in sliced]:
            raise InputError(f"the baseline {self.baseline} is not sliced by {lacking[0]!r}")
        (file := workspace.folder()).write_bytes(profile.dumps(own).encode())
        return Profiling(self.slices, file)

    def judge(self, evidence: Evidence) -> Outcome:
        (found,) = evidence.state
        tables = {PROFILES.name: [{"profile": found.stored()}]}
        outcome = Outcome("pass", {"features": 0, "drifted": 0, "schema_changes": 0})
        if found.baseline and found.own:
            outcome = self.compared(found, "fail" if evidence.audit else "warn")
        rows = found.own.get(profile.WHOLE, profile.Rows())
        return replace(
            outcome,
            tables=tables,
            charts=charts_of(rows, found.identifiers),
            scores=diversity(rows.text),
        )

    def compared(self, found: Profiles, on_drift: Status) -> Outcome:
        from lakesieve.profiles import comparison

        assert found.baseline
        ignored = set(map(folded, self.ignore))
        every = comparison.features(found.baseline, found.own, set(map(folded, found.identifiers)))
        features = [own for own in every if not ignored & set(_names(own))]
        described = {own.name: self._described(own, len(features)) for own in features}
        drifted = sorted(
            (n for n in described if described[n]["drifted"]),
            key=lambda n: -described[n]["distance"],
        )
        changes = list(comparison.schema_changes(found.baseline, found.own, ignored))
        notes = [_note(name, described[name]) for name in drifted]
        notes += [own.text for own in sorted(changes, key=lambda own: own.is_addition)]
        notes += ["there was nothing to compare"] * (
            not (features or changes) and on_drift == "fail"
        )
        is_bad = drifted or not all(own.is_addition for own in changes)
        counts = {
            "features": len(features),
            "drifted": len(drifted),
            "schema_changes": len(changes),
        }
        return Outcome(
            on_drift if is_bad else "warn" if notes else "pass",
            counts | {"largest_drift": described[drifted[0]]["distance"] if drifted else 0},
            message_of(notes),
            {
                "features": described,
                "not_compared": comparison.not_compared(found.own, features),
                "schema_changes": [own.text for own in changes],
                "counts": {"drift": {k.replace("_", " "): n for k, n in counts.items()}},
            },
            {f"feature={name}": _numbers(own) for name, own in described.items()},
        )

    def _described(self, feature: "Feature", tests: int) -> dict[str, Any]:
        """Drift is a distance that is both large and unlikely."""
        own, limits = feature.difference, {folded(name): n for name, n in self.limits.items()}
        limit = next((limits[name] for name in _names(feature) if name in limits), self.limit)
        distance = own.figures[own.measure]
        drifted = bool(distance >= limit and own.p_value < self.false_alarms / tests)
        verdict = {"drifted": drifted, "measure": own.measure, "distance": distance, "limit": limit}
        return verdict | {"p_value": own.p_value, **own.figures}


def _names(feature: "Feature") -> list[str]:
    """Those that a setting may use for it, the most exact first."""
    return [folded(own) for own in (feature.name, feature._replace(slice="").name, feature.column)]


def _note(name: str, own: dict[str, Any]) -> str:
    examples = own.get("new") or [*own.get("moved", ())]
    listed = (
        f"; {'new' if own.get('new') else 'terms that moved most'}: {', '.join(examples[:3])}"
        * bool(examples)
    )
    measure = own["measure"].replace("_", "-")
    return f"{name} drifted ({measure} {own['distance']:.3g}, limit {own['limit']:g}{listed})"


def _numbers(own: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in own.items() if isinstance(value, int | float)}
