"""Names and addresses in a batch of rows, by either provider."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lakesieve.models.entities import TokenClassifier
from lakesieve.models.neural import Model, require_extra
from lakesieve.privacy import names
from lakesieve.privacy.names import Named, Recogniser
from lakesieve.privacy.redaction import texts_in
from lakesieve.records.edits import Fields, edited
from lakesieve.stages.kinds import Scan
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

TEXTS = pa.schema({"text": pa.string()})
# A role, a label or a code names nobody.
ONE_WORD = re.compile(r"[a-z0-9_.:/+-]*|[0-9A-Z_.:/+-]*")


def recogniser(
    name: str, provider: str, scan: Scan, workspace: Workspace
) -> tuple[Recogniser, dict[str, str]]:
    """With what the summary says of it."""
    if provider == "transformers":
        return TokenClassifier(model := Model.located(name)), model.described()
    require_extra("Spark NLP", "nlp")
    from lakesieve.meaning.spark_nlp import annotated

    return annotated(scan(_distinct_texts, TEXTS), name, workspace), {"pipeline": name}


def _texts_by_row(rows: Rows) -> dict[int, list[str]]:
    found = {}

    def note(row: int, fields: Fields, _: Sequence[str]) -> Fields:
        found[row] = [text for text in texts_in(fields) if not ONE_WORD.fullmatch(text)]
        return {}

    edited(rows.batch, np.arange(len(rows)), note, rows.options)
    return found


def _distinct_texts(rows: Rows) -> pa.RecordBatch:
    texts = {text for own in _texts_by_row(rows).values() for text in own}
    return pa.record_batch([[*texts]], schema=TEXTS)


def named_in(rows: Rows, by: Recogniser) -> Named:
    by_row = _texts_by_row(rows)
    texts = sorted({text for own in by_row.values() for text in own})
    each = map(names.found_in, texts, by.entities(texts) if texts else [])
    found = {text: own for text, own in zip(texts, each, strict=True) if own}
    naming = [row for row, own in by_row.items() if any(text in found for text in own)]
    return Named(np.array(naming, np.int64), found)
