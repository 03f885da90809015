"""Every setting of a run, from a YAML file and from flags or arguments, which win."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from lakesieve.checks.agreement import Agreement
from lakesieve.checks.balance import Balance
from lakesieve.checks.clean import Clean
from lakesieve.checks.contract import Contract
from lakesieve.checks.coverage import Coverage
from lakesieve.checks.decisions import Decisions
from lakesieve.checks.doubts import Doubts
from lakesieve.checks.drift import Drift
from lakesieve.checks.duplicates import Duplicates
from lakesieve.checks.embedding_drift import EmbeddingDrift
from lakesieve.checks.embeddings import Embeddings
from lakesieve.checks.export import Export
from lakesieve.checks.formats import Formats
from lakesieve.checks.html import Html
from lakesieve.checks.images import Images
from lakesieve.checks.labels import Labels
from lakesieve.checks.leakage import Leakage
from lakesieve.checks.lengths import Lengths
from lakesieve.checks.limits import STRICT_PROSE, Limits
from lakesieve.checks.mix import Mix
from lakesieve.checks.outliers import Outliers
from lakesieve.checks.paraphrases import Paraphrases
from lakesieve.checks.perplexity import Perplexity
from lakesieve.checks.quality import Quality
from lakesieve.checks.redact import Redact
from lakesieve.checks.relevance import Relevance
from lakesieve.checks.retention import Retention
from lakesieve.checks.safety import Safety
from lakesieve.checks.scores import Scores
from lakesieve.checks.signals import Signals
from lakesieve.checks.split import Split
from lakesieve.checks.template import Template
from lakesieve.checks.validity import Validity
from lakesieve.errors import InputError, syntax_fault
from lakesieve.records.options import Reading
from lakesieve.stages.checks import Check

Config = str | os.PathLike[str] | Mapping[str, Any] | None
# Flags that are short for a setting of a check.
SHORT = {
    "threshold": ["duplicates.threshold", "leakage.threshold", "split.threshold"],
    "cutoff": ["leakage.cutoff", "split.cutoff"],
    **{name: [f"duplicates.{name}"] for name in ("keep", "keep_by")},
    "against": ["leakage.against"],
    "probabilities": ["labels.probabilities"],
    **{
        name: [f"agreement.{name}"]
        for name in ("item", "annotator", "gold", "seconds", "level", "scale", "window", "load")
    },
    "baseline": ["drift.baseline"],
    "slice": ["drift.slices"],
    "ignore": ["drift.ignore"],
    "contract": ["contract.path"],
    **{name: [f"contract.{name}"] for name in ("table", "tolerance")},
    **{f"against_{name}": [f"leakage.{name}"] for name in ("text", "encoding")},
    **{name: [f"split.{name}"] for name in ("test", "validation", "column")},
    "seed": ["split.seed", "mix.seed", "export.seed"],
    **{name: [f"template.{name}"] for name in ("tokenizer", "max_length")},
    "chat_template": ["template.file"],
    "encoder": ["embeddings.model"],
    "vectors": ["embeddings.column"],
    "names": ["redact.names"],
    "share": ["mix.shares"],
    **{name: [f"mix.{name}"] for name in ("by", "size", "repeat", "rebalance", "reward")},
    **{name: [f"mix.{name}"] for name in ("weighting", "alpha", "rounds", "top", "resample")},
    "licence": ["export.licences"],
    **{
        name: [f"export.{name}"]
        for name in ("to", "layout", "format", "shard_mb", "split_by", "shuffle", "title")
    },
}
# The settings that `semantic` stands for.
BY_MEANING = {
    **dict.fromkeys(["paraphrases", "relevance", "coverage", "embedding_drift"], "enabled"),
    **dict.fromkeys(["leakage", "labels"], "semantic"),
}
SECTIONS = (*BY_MEANING, "embeddings", "images", "drift")


class Settings(Reading):
    append: bool = Field(False, description="Add to the rows that the lake holds.")
    replace: bool = Field(False, description="Replace rows that came from other sources.")
    engine: Literal["embedded", "spark"] | None = Field(
        None, description="`embedded` or `spark`. By default, Spark only where it already runs."
    )
    remote: str | None = Field(None, description="The URL of a Spark Connect server to run on.")
    catalog_schema: str | None = Field(
        None,
        pattern=r"^\w+(?:\.\w+)?$",
        description="A schema in Spark's catalog, in which the lake's tables get their names.",
    )
    push: str | None = Field(
        None,
        pattern=r"^https?://[^/@]+(?:/.*)?$",
        description="The URL of a Pushgateway to send the run's metrics to.",
    )
    push_name: str | None = Field(
        None, description="The lake's name there; by default its folder's."
    )
    preset: Literal["strict-prose"] | None = Field(
        None, description="`strict-prose` fills in the customary `limits` for web prose."
    )
    semantic: bool = Field(False, description="Turn on the checks that go by embeddings.")
    html: Html = Field(default_factory=Html)
    redact: Redact = Field(default_factory=Redact)
    clean: Clean = Field(default_factory=Clean)
    decisions: Decisions = Field(default_factory=Decisions)
    validity: Validity = Field(default_factory=Validity)
    signals: Signals = Field(default_factory=Signals)
    quality: Quality = Field(default_factory=Quality)
    safety: Safety = Field(default_factory=Safety)
    limits: Limits = Field(default_factory=Limits)
    doubts: Doubts = Field(default_factory=Doubts)
    template: Template = Field(default_factory=Template)
    embeddings: Embeddings = Field(default_factory=Embeddings)
    images: Images = Field(default_factory=Images)
    leakage: Leakage = Field(default_factory=Leakage)
    duplicates: Duplicates = Field(default_factory=Duplicates)
    relevance: Relevance = Field(default_factory=Relevance)
    paraphrases: Paraphrases = Field(default_factory=Paraphrases)
    scores: Scores = Field(default_factory=Scores)
    perplexity: Perplexity = Field(default_factory=Perplexity)
    coverage: Coverage = Field(default_factory=Coverage)
    outliers: Outliers = Field(default_factory=Outliers)
    formats: Formats = Field(default_factory=Formats)
    labels: Labels = Field(default_factory=Labels)
    lengths: Lengths = Field(default_factory=Lengths)
    balance: Balance = Field(default_factory=Balance)
    retention: Retention = Field(default_factory=Retention)
    drift: Drift = Field(default_factory=Drift)
    embedding_drift: EmbeddingDrift = Field(default_factory=EmbeddingDrift)
    contract: Contract = Field(default_factory=Contract)
    split: Split = Field(default_factory=Split)
    agreement: Agreement = Field(default_factory=Agreement)
    mix: Mix = Field(default_factory=Mix)
    export: Export = Field(default_factory=Export)

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("preset"):
            own = given.get("limits", {})
            return given | {"limits": STRICT_PROSE | own if isinstance(own, dict) else own}
        return given

    @model_validator(mode="before")
    @classmethod
    def _a_label_is_checked(cls, given: Any) -> Any:
        if (
            isinstance(given, dict)
            and given.get("label")
            and isinstance(own := given.get("labels", {}), dict)
        ):
            return given | {"labels": own | {"enabled": own.get("enabled") is not False}}
        return given

    @model_validator(mode="before")
    @classmethod
    def _with_meaning(cls, given: Any) -> Any:
        """`semantic` turns on what is not turned off by name. Vectors follow the checks."""
        if not isinstance(given, dict) or not all(
            isinstance(given.get(n, {}), dict) for n in SECTIONS
        ):
            return given
        own = {name: dict(given.get(name, {})) for name in SECTIONS}
        for name, switch in BY_MEANING.items() if given.get("semantic") else ():
            own[name].setdefault(switch, True)
        needed = any(own[name].get(switch) for name, switch in BY_MEANING.items())
        own["embeddings"]["enabled"] = bool(needed or own["images"].get("captioner"))
        own["embedding_drift"].setdefault("baseline", own["drift"].get("baseline"))
        own["images"]["column"] = image = given.get("image") or own["images"].get("column")
        return given | own | {"image": image}

    def checks(self) -> list[Check]:
        """Those of `curate`, in the order in which they run. Redacting comes before cleaning, whose
        diffs quote the text."""
        return [
            value
            for name, value in self
            if isinstance(value, Check) and name not in ("split", "agreement", "mix", "export")
        ]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.append and self.replace:
            raise ValueError("give --append or --replace, not both")
        if self.remote and self.engine == "embedded":
            raise ValueError("--remote runs on Spark, not on the embedded engine")
        if self.images.captioner and self.embeddings.column:
            raise ValueError("captions are compared by an encoder, not by a column of vectors")
        if self.limits.is_on() and not self.signals.enabled:
            raise ValueError("limits need signals to be enabled")
        return self

    def for_summary(self) -> dict[str, Any]:
        # A Spark Connect URL carries its token after the first semicolon.
        return self.model_dump(mode="json") | {"remote": self.remote and self.remote.split(";")[0]}


def load(config: Config, flags: Mapping[str, Any]) -> Settings:
    values = dict(config if isinstance(config, Mapping) else _read(Path(config)) if config else {})
    given = {name: value for name, value in flags.items() if value is not None}
    for wins, loses in (("append", "replace"), ("replace", "append")):
        if given.get(wins):
            values.pop(loses, None)
    if isinstance(values.get("contract"), str | os.PathLike):
        values["contract"] = {"path": values["contract"]}
    if given.get("encoder") and given.get("vectors"):
        raise InputError("give --encoder or --vectors, not both")
    if given.get("encoder") or given.get("vectors"):
        values.setdefault("semantic", True)
    values |= {name: value for name, value in given.items() if name not in SHORT}
    for name in given.keys() & SHORT:
        for section, key in (place.split(".") for place in SHORT[name]):
            if isinstance(held := values.get(section) or {}, Mapping):
                values[section] = {**held, key: given[name]}
    try:
        return Settings.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        raise InputError("; ".join(_explanations(error, given))) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        # YAML has no place for the tabs that may indent JSON.
        values = json.loads(raw) if path.suffix.lower() == ".json" else yaml.safe_load(raw)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {syntax_fault(error)}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `name: value` lines")
    return values or {}


def _explanations(error: ValidationError, given: Mapping[str, Any]) -> list[str]:
    """A flag that stands for several settings is wrong once."""
    repeats = {place for name in given.keys() & SHORT for place in SHORT[name][1:]}
    return [_explained(e) for e in error.errors() if ".".join(map(str, e["loc"])) not in repeats]


def _explained(error: Any) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        meant = f"; did you mean {SHORT[place][0]}?" if place in SHORT else ""
        return f"unknown setting {place!r}{meant}"
    message = error["msg"].removeprefix("Value error, ")
    return f"setting {place!r}: {message}" if place else str(message)
