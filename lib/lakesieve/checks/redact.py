"""Personal data."""

import hashlib
import hmac
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2
from pydantic import Field, field_serializer, field_validator

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import leaves, matching
from lakesieve.privacy import names
from lakesieve.privacy.finder import (
    ANNOUNCING,
    INERT,
    KINDS,
    NUMBER_NAME,
    TELLING_NAME,
    Finder,
    compiled,
)
from lakesieve.privacy.names import NO_NAMES, Named, Recogniser
from lakesieve.privacy.redaction import Redaction, redacted
from lakesieve.records import columns, json_text
from lakesieve.records.content import Role
from lakesieve.records.content_kinds import CODE_SIGNS
from lakesieve.records.edits import Fields, edited
from lakesieve.records.options import Names, Path
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage, Scan, Scrubber
from lakesieve.stages.rows import Edits, Flag, Rows
from lakesieve.stages.workspace import Workspace

KEY_VARIABLE = "LAKESIEVE_PSEUDONYM_KEY"
WITHHELD = "(withheld: the row held personal data)"


class Redact(Check, RowStage, Scrubber):
    """Replaces personal data in every text field, in quarantined text and in ids. The values are
    then nowhere in the lake; the originals stay in the source, where `_source` points."""

    name = "redact"
    dimension = "privacy"
    scored = ("edit",)
    edits: ClassVar[bool] = True
    enabled: bool = Field(True, description="Redact.")
    kinds: Names = Field(KINDS, description="The built-in kinds to look for.")
    patterns: dict[str, str] = Field(
        {}, description="Your own kinds, as `name: RE2 pattern`. The summary keeps only hashes."
    )
    names: Path = Field(
        None, description="A model that finds people and places, to redact names and addresses too."
    )
    names_provider: Literal["transformers", "spark-nlp"] = Field(
        "transformers", description="`transformers`, or `spark-nlp` for a saved pipeline's folder."
    )

    @field_validator("kinds")
    @classmethod
    def _known(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := set(kinds) - set(KINDS):
            raise ValueError(f"unknown kind {min(unknown)!r}; known are {', '.join(KINDS)}")
        return tuple(kind for kind in KINDS if kind in kinds)

    @field_validator("patterns")
    @classmethod
    def _usable(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, pattern in patterns.items():
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name.lower() in KINDS:
                raise ValueError(f"{name!r} must be letters, digits and _, and no built-in kind")
            try:
                compiled(pattern)
            except re2.error:
                raise ValueError(
                    f"{name} is not valid RE2, which has no look-around or \\1"
                ) from None
        return {name.lower(): pattern for name, pattern in patterns.items()}

    @field_serializer("patterns")
    def _hidden(self, patterns: dict[str, str]) -> dict[str, str]:
        """A pattern may spell out the very name or number that it is to remove."""
        return {k: f"sha256:{hashlib.sha256(v.encode()).hexdigest()}" for k, v in patterns.items()}

    @property
    def finder(self) -> Finder:
        return Finder(self.kinds, self.patterns)

    def reasons(self) -> Sequence[str]:
        return [*self.kinds, *self.patterns, *names.KINDS * bool(self.names)]

    def policy(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json", exclude={"enabled", *["names", "names_provider"] * (not self.names)}
        )

    def prepared(self, scan: Scan, workspace: Workspace) -> RowStage:
        if not self.names:
            return self
        from lakesieve.meaning.recognisers import recogniser

        found, workspace.facts[self.name] = recogniser(
            self.names, self.names_provider, scan, workspace
        )
        return _Naming(self, found)

    def apply(self, rows: Rows, named: Named = NO_NAMES) -> tuple[Rows, list[Flag]]:
        suspects = np.union1d(self._suspects(rows.batch), named.rows)
        finder, edits = replace(self.finder, known=named.found), Edits()
        realistic, sizes = _teaches_code(rows, suspects), np.zeros(len(rows), np.int64)
        safe_name = cache(self.safe_text)

        def change(row: int, fields: Fields, _: Sequence[str]) -> Fields:
            redaction = Redaction(finder, bool(realistic[row]))
            changed = redaction.apply(fields)
            for own in redaction.replacements:
                edits.add(row, own.kind, safe_name(own.field), f"({own.kind})", own.after)
                sizes[row] += own.characters
            return changed

        rows.notes["_redacted_characters"] = sizes
        batch = edited(rows.batch, suspects, change, rows.options)
        # Labels that are names would all become the same placeholder.
        apart = {*rows.options.group, *filter(None, [self.names and rows.options.label])}
        for name in filter(None, (columns.find(batch.schema, n) for n in apart)):
            at = batch.schema.get_field_index(name)
            batch = batch.set_column(at, name, _with_pseudonyms(rows.batch[at], batch[at]))
        return edits.applied(rows, batch)

    def _suspects(self, batch: pa.RecordBatch) -> Array:
        """The rows worth a closer look, by a scan of every text in every column."""
        suspect = np.zeros(batch.num_rows, bool)
        for field, column in zip(batch.schema, batch.columns, strict=True):
            named = NUMBER_NAME.search(f"{field.name} {field.type}")
            for values, owners in leaves(column, np.arange(batch.num_rows)):
                if values.type == pa.string():
                    is_plain = values is column and not TELLING_NAME.search(field.name)
                    suspect[owners[self._triggered(values, is_plain)]] = True
                elif named:
                    suspect[owners[as_numpy(values.is_valid())]] = True
        return np.flatnonzero(suspect)

    def _triggered(self, texts: pa.Array, may_be_inert: bool = False) -> Array:
        built_in, *own = (matching(texts, trigger) for trigger in self.finder.triggers)
        if may_be_inert:
            inert = matching(texts, INERT, built_in)
            built_in = built_in & (~inert | matching(texts, ANNOUNCING, inert))
        hits: Array = reduce(np.logical_or, own, built_in)
        return hits

    def safe_text(self, text: str) -> str:
        return redacted(text, self.finder)

    def safe_diff(self, detail: str, touched: bool) -> str:
        """Markup may split a value or hold it with no cue, so a redacted row's is not quoted."""
        hunks = json_text.loads(detail)
        for hunk, side in product(hunks, ("before", "after")):
            hunk[side] = WITHHELD if touched else self.safe_text(hunk[side])
        return json_text.dumps(hunks)

    def safe_raw(self, raw: bytes) -> str | None:
        """Bytes that cannot be decoded cannot be searched, so only their place is kept."""
        try:
            return None if b"\0" in raw else self.safe_text(raw.decode())
        except UnicodeDecodeError:
            return None

    def safe_ids(self, ids: pa.Array, edited: pa.Array) -> pa.Array:
        """A placeholder would make ids repeat, so they get a pseudonym."""
        if not len(
            suspects := np.flatnonzero(
                self._triggered(ids, True) | as_numpy(pc.not_equal(ids, edited).fill_null(False))
            )
        ):
            return ids
        values, finder = ids.to_pylist(), self.finder
        for row in suspects:
            if values[row] != edited[row].as_py() or any(
                f.certain for f in finder.find(values[row])
            ):
                values[row] = pseudonym(values[row])
        return pa.array(values, pa.string())

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.edit_tally(), details=evidence.facts)


@dataclass(frozen=True)
class _Naming(RowStage, Scrubber):
    """`Redact`, with what a model finds."""

    redact: Redact
    recogniser: Recogniser

    edits: ClassVar[bool] = True

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        from lakesieve.meaning.recognisers import named_in

        return self.redact.apply(rows, named_in(rows, self.recogniser))

    def safe_text(self, text: str) -> str:
        return self.redact.safe_text(text)

    def safe_diff(self, detail: str, touched: bool) -> str:
        """Markup may hold a name that the model never saw."""
        return self.redact.safe_diff(detail, True)

    def safe_raw(self, raw: bytes) -> str | None:
        """The model is not asked about a broken record, so only its place is kept."""
        return None

    def safe_ids(self, ids: pa.Array, edited: pa.Array) -> pa.Array:
        return self.redact.safe_ids(ids, edited)


def redaction_of(summary: Mapping[str, Any], given: Redact) -> Redact:
    """A summary holds only hashes of the user's own patterns, so those have to be given again."""
    held = summary["settings"]["redact"]
    own = Redact.model_validate(held | {"patterns": given.patterns if held["patterns"] else {}})
    if summary["redaction"] and own.policy() != summary["redaction"]:
        raise InputError("the lake redacts patterns of your own: pass the --config that has them")
    return own


def pseudonym(value: object) -> str:
    key = os.environ.get(KEY_VARIABLE, "").encode()
    return f"anon{hmac.digest(key, str(value).encode(), 'sha256').hex()[:32]}"


def _with_pseudonyms(before: pa.Array, after: pa.Array) -> pa.Array:
    """A group column, where placeholders would make one group of everybody. A number becomes a
    negative one, which is nobody's."""
    if after is before or pa.types.is_nested(before.type):
        return after
    changed = pc.not_equal(before, after).fill_null(False)
    values = before.filter(changed).to_pylist()
    if before.type == pa.string():
        return pc.replace_with_mask(after, changed, pa.array(map(pseudonym, values), pa.string()))
    digits = 7 if before.type.bit_width <= 32 else 12
    numbers = [-int(pseudonym(int(value))[-digits:], 16) for value in values if value == value]
    changed = pc.and_(changed, pc.equal(before, before).fill_null(False))
    return pc.replace_with_mask(after, changed, pa.array(numbers, pa.int64()).cast(before.type))


def _teaches_code(rows: Rows, suspects: Array) -> Array:
    """Where a placeholder would teach a model to call tools or write code with placeholders."""
    content = rows.content
    looked_at = np.isin(content.owners, suspects)
    calls = np.isin(content.roles, (Role.CALL, Role.TOOL))
    found = content.having(calls | matching(content.texts, CODE_SIGNS, looked_at))
    for name in filter(None, (columns.find(rows.batch.schema, n) for n in ("tools", "functions"))):
        if rows.batch[name].type == pa.string():
            found |= matching(rows.batch[name], r"\{")
    return found
