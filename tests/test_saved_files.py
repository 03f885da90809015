"""However a person or a program saves a file, it gives the clean file's result."""

import csv
import gzip
import io
import json
from unittest import mock

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lakes import documents, field, odcs
from lakesieve import InputError
from lakesieve.records import csv_files
from lakesieve.records.files import Span
from lakesieve.records.json_rows import original
from lakesieve.records.options import Reading
from lakesieve.records.readers import reader_of
from lakesieve.records.schemas import SchemaPlan

PIECES = ["word", "你好", " ", ",", ";", '"', "\n", "\r\n", "\n\t", "|", "é", "007", "\\", "{"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda own: "a" + "".join(own))
ROWS = st.lists(st.fixed_dictionaries({"text": TEXTS, "label": TEXTS}), min_size=1, max_size=6)
# With what the user has to pass: only GB18030 does not show in the file.
ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-8", "gb18030": "gb18030"}


@st.composite
def spreadsheets(draw, rows):
    separator, ending = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    case, gaps = draw(st.sampled_from([str.lower, str.upper, str.title])), [[], ["", ""]]
    lines = draw(st.sampled_from([[], [["Export of May"]], [["Export", ""], ["", ""]]]))
    lines = [*lines, [*map(case, rows[0])]]
    for row in rows:
        lines += [
            *draw(st.lists(st.sampled_from(gaps), max_size=2)),
            [row[name] for name in rows[0]],
        ]
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, lineterminator=ending, quoting=quoting
    )
    writer.writerows(lines)
    return "rows.csv", text.getvalue()


@st.composite
def json_files(draw, rows):
    options = {
        "indent": draw(st.sampled_from([None, 2, "\t"])),
        "ensure_ascii": draw(st.booleans()),
    }
    between = draw(st.sampled_from([None, "\n", "\n\n"]))
    text = (
        between.join(json.dumps(r, **options) for r in rows)
        if between
        else json.dumps(rows, **options)
    )
    text += draw(st.sampled_from(["", "\n", "\n \n"]))
    name = draw(st.sampled_from(["rows.json", "rows.jsonl"]))
    return name, text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@settings(max_examples=400)
@given(ROWS, st.data(), st.sampled_from([*ENCODINGS]), st.booleans())
def test_the_readers(tmp_path_factory, rows, data, encoding, is_packed):
    name, text = data.draw(spreadsheets(rows) | json_files(rows))
    path, content = (
        tmp_path_factory.getbasetemp() / (name + ".gz" * is_packed),
        text.encode(encoding),
    )
    path.write_bytes(gzip.compress(content) if is_packed else content)
    reader = reader_of(path, Reading(encoding=ENCODINGS[encoding]))
    (chunk,) = reader.chunks(reader.whole, SchemaPlan.of(reader.fields(), reader.kinds()).schema)
    records = map(original, chunk.batch.to_pylist())
    assert [{key.lower(): value for key, value in own.items()} for own in records] == rows
    assert not chunk.rejected


def saved(content, form, encoding):
    text = (
        yaml.dump(content, allow_unicode=True)
        if form == "yaml"
        else json.dumps(content, indent="\t", ensure_ascii=False)
    )
    return f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_configs_and_contracts(lakes, form, encoding):
    source = lakes.file([{"正文": "a"}, {"正文": "a"}, {"正文": None}])
    config = lakes.file(saved({"text": "正文"}, form, encoding), f"config.{form}")
    rules = odcs(field("正文", required=True))
    contract = lakes.file(saved(rules, form, encoding), f"contract.{form}")
    runs = {
        lambda: lakes.dedup(source, config=config): [1],
        lambda: lakes.gate(source, contract, tolerance=0.5): [1, 2],
    }
    for run, kept in runs.items():
        if encoding == "gb18030":
            with pytest.raises(InputError, match="save it as UTF-8"):
                run()
        else:
            assert run().kept == kept


def test_files_of_several_encodings_in_one_folder(lakes):
    for encoding in ("utf-8", "utf-16"):
        lakes.file(f"text\n你好 {encoding}\n".encode(encoding), f"in/{encoding}.csv")
    assert lakes.dedup(lakes.folder / "in").records == documents("你好 utf-8", "你好 utf-16")


@given(
    st.lists(st.lists(st.text("ab 猫,;\r\n\0\ufeff", max_size=3), min_size=2, max_size=2)),
    st.binary(max_size=2),
)
def test_plain_rows_are_read_as_any_others_are(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / "plain.csv"
    path.write_bytes("\n".join(map(",".join, [["a", "b"], ["1", "2"], *rows])).encode() + ending)
    span, header = Span(path), csv_files.Header(",", ["a", "b"], 1, False, 0)
    with mock.patch.object(csv_files, "PLAIN_BYTES", 16):
        plain = [
            [*row.values()] for own in csv_files.plain_rows(span, header) for row in own.to_pylist()
        ]
    slow = [*csv_files.records(span, header)]
    assert plain == [own[2] for own in slow[: len(plain)]]
    assert [own[:2] for own in csv_files.records(span, header, len(plain))] == [
        own[:2] for own in slow[len(plain) :]
    ]
