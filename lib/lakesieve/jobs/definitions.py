"""Which checks each job runs. Each function takes the arguments of the one in `api`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame

from lakesieve.checks.redact import redaction_of
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import Source, outlined
from lakesieve.jobs.job import Job, Target
from lakesieve.jobs.settings import Config, Settings, load
from lakesieve.lake import lineage
from lakesieve.lake.folder import Lake, is_lake
from lakesieve.records.layouts import folded
from lakesieve.stages.checks import Check
from lakesieve.storage.places import place_of

Given = Mapping[str, Any]


def curate(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options)
    if own.time and not own.leakage.is_on():
        raise InputError("--time needs --cutoff or --against")
    return Job("curate", own.checks(), own, frames=frames)


def dedup(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    checks = [
        own.decisions,
        own.validity,
        own.embeddings,
        own.duplicates,
        own.paraphrases,
        own.drift,
    ]
    return Job("dedup", checks, own, frames=frames)


def split(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    return Job("split", [own.decisions, own.validity, own.split, own.drift], own, frames=frames)


def leakage(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    if not own.leakage.is_on():
        raise InputError("give --against REF, or --time COL and --cutoff TIME")
    checks = [own.html, own.redact, own.clean, own.validity, own.embeddings, own.leakage]
    return Job("leakage", checks, own, audit=True, frames=frames, rereads=own.leakage.semantic)


def drift(config: Config, options: Given, out: str | os.PathLike[str] | None) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    if not ((baseline := own.drift.baseline) and own.drift.enabled):
        raise InputError("give --baseline REF, and leave drift.enabled on")
    # A baseline may be a lake, its `data` or one of its runs.
    base = place_of(baseline).resolve()
    checks = [*_redacting_as(own, out, base, *base.parents[:2]), own.validity, own.drift]
    checks += [own.embeddings, own.embedding_drift]
    return Job(
        "drift", checks, own, audit=True, frames=frames, as_is=True, is_summary=True, rereads=True
    )


def labels(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    if not (own.label and own.labels.is_on()):
        raise InputError("give --label COL, and leave labels.enabled on")
    checks = [
        own.html,
        own.redact,
        own.clean,
        own.validity,
        own.embeddings,
        own.duplicates,
        own.labels,
        own.balance,
    ]
    return Job("labels", checks, own, audit=True, frames=frames, rereads=True)


def agreement(config: Config, options: Given, out: str | os.PathLike[str] | None) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    named = own.agreement.item, own.agreement.annotator, own.label
    if not all(named) or len({folded(name or "") for name in named}) < len(named):
        raise InputError("give --item COL, --annotator COL and --label COL, each another column")
    if own.append:
        raise InputError("agreement takes no --append: give it all the votes each time")
    # Where names are redacted, they get pseudonyms and so stay apart.
    own = own.model_copy(update={"group": named[:2]})
    checks = [*_redacting_as(own, out), own.validity, own.agreement]
    return Job("agreement", checks, own, audit=True, frames=frames, as_is=True)


def template(config: Config, options: Given, out: Any) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    if not own.template.is_on():
        raise InputError("give --tokenizer NAME")
    # Its report quotes the rows. Redacting would change their tokens, so only a lake's are.
    checks = [*_redacting_as(own, out), own.validity, own.template]
    return Job("template", checks, own, audit=True, frames=frames, rereads=True)


def export(config: Config, options: Given) -> Job:
    own, frames = _settings(config, options, keeps_blanks=True)
    if not own.export.to:
        raise InputError("give --to DIR")
    checks = [own.validity, own.template.model_copy(update={"drop": ()}), own.export]
    as_is = own.export.layout == "source"
    return Job("export", checks, own, audit=True, frames=frames, as_is=as_is, rereads=True)


def mix(config: Config, options: Given, sources: Sequence[Source], out: Any) -> Job:
    """If any source is redacted, all are: a lake holds no rows of both kinds."""
    own, frames = _settings(config, options, keeps_blanks=True)
    if own.append:
        raise InputError("mix takes no --append: give it all the sources each time")
    if (shares := len(own.mix.shares)) not in (0, len(sources)):
        raise InputError(f"give one --share for each source: there are {shares} for {len(sources)}")
    behind = lineage.traced(outlined(sources, place_of(out or ".").resolve()))
    if split := behind.last("split"):
        column = {"split_column": split["settings"]["split"]["column"]}
        own = own.model_copy(update={"mix": own.mix.model_copy(update=column)})
    if behind.redacting:
        own = own.model_copy(update={"redact": redaction_of(behind.redacting, own.redact)})
    checks = [own.decisions, own.validity, own.template, own.embeddings, own.duplicates]
    checks += [own.paraphrases, own.mix, own.lengths]
    return Job(
        "mix", [*[own.redact] * bool(behind.redacting), *checks, own.drift], own, frames=frames
    )


def _redacting_as(own: Settings, *places: Any) -> list[Check]:
    """Redaction, if one of these is a lake that redacts."""
    lakes = filter(is_lake, map(place_of, filter(None, places)))
    is_redacted = any(run["redaction"] for lake in lakes for run in Lake(lake).summaries())
    return [own.redact] if is_redacted else []


def gate(config: Config, options: Given, target: Target | None = None) -> Job:
    """Other checks run only where the contract has a rule on their metrics, and remove nothing."""
    own, frames = _settings(config, options)
    if not own.contract.path:
        raise InputError("give --contract FILE")
    measured = own.contract.measured_checks() - {"decisions", "drift", "html", "redact", "clean"}
    measured |= {"leakage"} if own.leakage.is_on() else set()
    measured |= {"signals"} if measured & {"limits", "outliers", "retention"} else set()
    measured |= {"embeddings"} if measured and own.embeddings.is_on() else set()
    own = own if "validity" in measured else _keeping_blanks(own)
    checks = [
        c
        for c in own.checks()
        if c.name in (*measured, "decisions", "validity", "drift", "contract")
    ]
    measuring = frozenset(measured)
    return Job("gate", checks, own, frames=frames, as_is=True, measuring=measuring, target=target)


def listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _settings(
    config: Config, options: Given, keeps_blanks: bool = False
) -> tuple[Settings, dict[str, DataFrame]]:
    """A DataFrame that is a reference or the baseline goes by a name in the settings."""
    frames: dict[str, DataFrame] = {}

    def named(value: Any) -> Any:
        if not isinstance(value, DataFrame):
            return value
        frames[name := f"dataframe {len(frames) + 1}"] = value
        return name

    against = None if (given := options.get("against")) is None else [*map(named, listed(given))]
    if against == []:
        raise InputError("`against` lists no reference")
    own = load(config, {**options, "against": against, "baseline": named(options.get("baseline"))})
    return _keeping_blanks(own) if keeps_blanks else own, frames


def _keeping_blanks(own: Settings) -> Settings:
    validity = own.validity.model_copy(update={"drop_empty": False})
    return own.model_copy(update={"validity": validity})
