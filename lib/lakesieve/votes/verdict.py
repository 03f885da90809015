"""What a tally means for the run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lakesieve.records import spellings
from lakesieve.stages.checks import Grid, Outcome, Score, Status
from lakesieve.votes import coefficients, spread
from lakesieve.votes.tally import Tally

ALPHA = "krippendorff_alpha"
TITLES = {ALPHA: "Krippendorff's alpha", "fleiss_kappa": "Fleiss' kappa"}
HEADLINES = (
    "items",
    "annotators",
    *TITLES,
    "consensus_share",
    "vote_entropy",
    "consensus_accuracy",
    "assignments",
)


class Limits(NamedTuple):
    min_alpha: float
    good_consensus: float
    min_consensus: float


def outcome_of(tally: Tally, grids: dict[str, Grid], limits: Limits) -> Outcome:
    metrics, readings, table = dict(tally.metrics), {}, []
    for name, own in tally.coefficients.items():
        read = coefficients.alpha_reading if name == ALPHA else coefficients.kappa_reading
        readings[name] = read(own.value) if own else f"not measured: {_hindrance(metrics)}"
        metrics |= dict(zip([name, f"{name}_low", f"{name}_high"], own or (), strict=False))
        table.append([TITLES[name], *(own or [None] * 3), readings[name]])
    details = _details(tally, metrics) | {"readings": readings}
    notes = [*_notes(metrics, details, limits)]
    notes += [("warn", note) for note in spellings.warnings(tally.spelt_alike[:3])]
    return Outcome(
        "fail" if "fail" in dict(notes) else "warn" if notes else "pass",
        metrics,
        "; ".join(note for _, note in notes) or None,
        details,
        scores={"labels": Score(metrics[ALPHA], f"{TITLES[ALPHA]}.")} if ALPHA in metrics else {},
        charts={"Items by how divided their votes are": tally.levels} if "drift" in details else {},
        grids={"Beyond chance": Grid(["", "Value", "95% from", "to", "Reading"], table)} | grids,
    )


def _details(tally: Tally, metrics: dict[str, float]) -> dict[str, Any]:
    headlines = {name.replace("_", " "): metrics[name] for name in HEADLINES if name in metrics}
    windows = [{key: own[key] for key in own if key != "end"} for own in tally.windows]
    details = {"consensus_by": tally.method, "windows": windows, "counts": {"agreement": headlines}}
    if "vote_entropy" not in metrics:
        return details
    level = spread.level_of(metrics["vote_entropy"])
    return details | {"drift": {"level": level, "advice": spread.ADVICE[level]}}


def _notes(
    metrics: dict[str, float], details: dict[str, Any], limits: Limits
) -> Iterator[tuple[Status, str]]:
    share = metrics.get("consensus_share", 1)
    if share < max(limits.good_consensus, limits.min_consensus):
        status: Status = "fail" if share < limits.min_consensus else "warn"
        yield status, f"only {share:.1%} of the items have a majority"
    if ALPHA not in metrics:
        yield "warn", f"agreement is {details['readings'][ALPHA]}"
    elif metrics[ALPHA] < limits.min_alpha:
        yield "warn", f"{TITLES[ALPHA]} is {metrics[ALPHA]:.3f}, under {limits.min_alpha:g}"
    latest = next((own["drift"] for own in reversed(details["windows"]) if own["drift"]), None)
    if "severe" in (level := details.get("drift", {}).get("level"), latest):
        where = "" if level == "severe" else " in the latest window"
        advice = spread.ADVICE["severe"].lower().removesuffix(".")
        yield "warn", f"label drift is severe{where}: {advice}"


def _hindrance(metrics: dict[str, float]) -> str:
    if metrics["annotators"] < 2:
        return "there is only one annotator"
    is_shared = metrics["votes"] > metrics["items"]
    return "all the votes are for one label" if is_shared else "no item has two votes"
