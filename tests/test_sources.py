import datetime
import decimal
import hashlib
import json

import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from lakes import SHARED, contents, documents
from lakesieve import InputError
from lakesieve.engine import embedded, helpers
from lakesieve.jobs import inputs
from lakesieve.records import files, json_files
from lakesieve.records.options import Reading
from lakesieve.records.readers import reader_of

ROWS = [{"text": 'one, "1"', "n": "007"}, {"text": "二\n2", "n": "8"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'text,n\n"one, ""1""",007\n"二\n2",8\n'
BOM = "\ufeff"


def packed(text, codec):
    return pa.compress(text.encode(), codec, asbytes=True)


FILES = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "windows.JSONL": BOM + LINES.replace("\n", "\r\n\r\n"),
    "old-mac.jsonl": LINES.replace("\n", "\r"),
    "unfinished.ndjson": LINES.strip(),
    "array.json": json.dumps(ROWS),
    "array.jsonl": BOM + json.dumps(ROWS, indent=2),
    "array-by-line.json": "[\n" + ",\n".join(map(json.dumps, ROWS)) + ",\n]",
    "pretty.jsonl": "\n".join(json.dumps(row, indent=4) for row in ROWS),
    "lines.jsonl.gz": b"".join(packed(line, "gzip") for line in LINES.splitlines(True)),
    "array.json.zst": packed(json.dumps(ROWS), "zstd"),
    "x[1] 数据%.csv": CSV,
    "semicolons.csv": BOM + 'Export 2024\n\ntext;n\r\n;\r\n"one, ""1""";007\r\n\r\n"二\n2";8',
    "typed.csv": 'Made by, me, today\ntext, n\n"one, ""1""", 007\n"二\n2", "8"\n',
    "tabs.tsv.gz": packed('text\tn\none, "1"\t007\n"二\n2"\t8\n', "gzip"),
}


@pytest.mark.parametrize("name", FILES)
def test_formats(lakes, name):
    run = lakes.curate(lakes.file(FILES[name], name))
    assert (run.records, run.removed) == (ROWS, {})


def test_another_encoding_is_named_and_can_be_read(lakes):
    encoding = "gb18030"
    source = lakes.file("text,标签\n你好,好\n".encode(encoding), "rows.csv")
    with pytest.raises(InputError, match="--encoding"):
        lakes.curate(source)
    assert lakes.curate(source, encoding=encoding).records == [{"text": "你好", "标签": "好"}]


def test_a_csv_file_with_no_header(lakes):
    source = lakes.file("first,1\nsecond,2\n", "rows.csv")
    with pytest.raises(InputError, match="--no-header"):
        lakes.curate(source)
    run = lakes.curate(source, header=False, text="column_1")
    assert [row["column_1"] for row in run.data] == ["first", "second"]


def test_a_csv_file_with_one_column_has_no_separator(lakes):
    source = lakes.file('# Export\ntext\none, two\n"three; four"\n', "rows.csv")
    assert lakes.curate(source).records == documents("one, two", "three; four")


def test_folder_names_of_partitioned_parquet_become_columns(lakes):
    table = pa.table({"text": ["a", "a"], "label": ["x y", None]})
    pq.write_to_dataset(table, folder := lakes.folder / "parts", partition_cols=["label"])
    assert sorted(lakes.curate(folder).records, key=str) == table.to_pylist()


def test_plain_text(lakes):
    source = lakes.file("  one\r\n\ntwo", "rows.txt")
    run = lakes.dedup(source)
    assert (run.records, run.kept) == (documents("  one", "two"), [1, 3])
    assert lakes.dedup(source, plain_text="files").records == documents("  one\r\n\ntwo")


@given(st.lists(st.sampled_from(["a", "bc", " ", "\n", "\r\n"])).map("".join), st.integers(1, 9))
def test_blocks_of_any_size_read_each_line_once(tmp_path_factory, text, size):
    (path := tmp_path_factory.getbasetemp() / "lines.txt").write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", size)
        starts = range(0, max(len(text), 1), size)
        counts = [files.survey(path, start, size, True)[1] for start in starts]
    spans = reader_of(path, Reading()).spans(size, counts)
    runs = [run for span in spans for run in files.lines(span, 3)]
    read = [
        (n, raw.decode().strip()) for r in runs for n, raw in zip(r.numbers, r.raws, strict=True)
    ]
    assert read == [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]


VALUES = st.dictionaries(st.text(max_size=3), st.text() | st.integers() | st.lists(st.booleans()))


@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 0, 2]), st.integers(1, 30))
def test_an_array_is_read_through_a_window_of_any_size(tmp_path_factory, values, indent, size):
    (path := tmp_path_factory.getbasetemp() / "array.json").write_text(
        json.dumps(values, indent=indent)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "WINDOW", size)
        assert [value for *_, value in json_files.stream_records(files.Span(path))] == values


@pytest.mark.parametrize(("most_tasks", "helps"), [(4096, True), (1, False)])
def test_a_large_file_is_read_alike_in_helpers_and_in_longer_tasks(
    lakes, monkeypatch, most_tasks, helps
):
    source = lakes.file(
        [*documents(*oracle.families(seed=1, count=400)), "broken", {"text": "a", "n": 1}]
    )
    expected = contents(lakes.curate(source).lake)
    monkeypatch.setattr(files, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(inputs, "MOST_TASKS", most_tasks)
    monkeypatch.setattr(embedded.shared(), "slots", 2)
    if helps:
        shared_out = helpers.shared_out
        monkeypatch.setattr(helpers, "shared_out", lambda kernel, _, n: shared_out(kernel, 0, n))
    assert contents(lakes.curate(source).lake) == expected


def test_folders_and_globs(lakes):
    for name in ("in/part-10.jsonl", "in/part-2.jsonl", "in/sub/more.jsonl", "in/.hidden.jsonl"):
        lakes.file(documents("same", name), name)
    notes = lakes.file("# Notes", "in/README.md")
    for _ in range(2):
        run = lakes.dedup(lakes.folder / "in", out="in/lake")
        assert run.summary["ignored_files"] == [str(notes)]
        assert run.summary["rows"]["input"] == 6
    assert [r["_source"] for r in run.data if r["text"] == "same"] == [
        f"{notes.parent}/part-2.jsonl:1"
    ]
    assert lakes.dedup(f"{lakes.folder}/in/part-*.jsonl").summary["rows"]["input"] == 4


def test_the_summary_has_the_hash_of_each_file(lakes):
    (described,) = lakes.dedup(lakes.file(LINES)).summary["inputs"]
    assert described["hash"] == f"sha256:{hashlib.sha256(LINES.encode()).hexdigest()}"


def typed_table():
    noon = datetime.datetime(2024, 5, 1, 12)
    columns = {
        "text": pa.array(["a", "b"]).dictionary_encode(),
        "naive": pa.array([noon, None], pa.timestamp("ns")),
        "zoned": pa.array([noon.replace(tzinfo=datetime.UTC), None], pa.timestamp("ms", "+08:00")),
        "day": [noon.date(), None],
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "price": [decimal.Decimal("1.50"), None],
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "nested": [{"a": [1], "b": b"\xff"}, None],
        "pairs": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "a.b`c": pa.array(["x", None], pa.large_string()),
        "_row": [True, False],
        "nothing": pa.nulls(2),
    }
    return pa.table(columns)


def test_parquet_columns_keep_their_names_and_values(lakes):
    pq.write_table(table := typed_table(), path := lakes.folder / "typed.parquet", row_group_size=1)
    run = lakes.curate(path)
    assert (run.records, run.kept) == (table.to_pylist(), [1, 2])
    assert run.result.data.count() == 2


def test_a_value_that_delta_cannot_hold_is_refused(lakes):
    table = pa.table({"text": ["a"], "at": pa.array([1], pa.timestamp("ns"))})
    pq.write_table(table, path := lakes.folder / "nanoseconds.parquet")
    with pytest.raises(InputError, match="'at' cannot be stored in Delta without loss"):
        lakes.curate(path)


def test_a_delta_table_at_a_version(lakes):
    table = lakes.folder / "表 1%"
    for texts in (["a", "A"], ["b"]):
        rows = pa.table({"text": texts, "part": ["p q"] * len(texts)})
        write_deltalake(table.as_uri(), rows, mode="append", partition_by="part")
    assert {(r["text"].lower(), r["part"], r["_source"]) for r in lakes.dedup(table).data} == {
        (text, "p q", f"{table}@v1") for text in "ab"
    }
    run = lakes.dedup(f"{table}@v0")
    assert run.data[0]["_id"] < run.table("quarantine")[0]["_id"]
    assert lakes.dedup(f"{table}/**/*.parquet").summary["inputs"] == [
        {"path": str(table), "version": 1}
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="the tables of other writers are not here")
@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [("table-with-dv-small", "value", 8), ("table_with_column_mapping", "Super Name", 5)],
)
def test_delta_tables_of_other_writers(lakes, name, text, rows):
    run = lakes.dedup(SHARED / "delta" / name, text=text)
    assert len({row[text] for row in run.data}) == run.summary["rows"]["input"] == rows


def test_a_lake_as_a_source_keeps_its_ids_and_shapes(lakes):
    rows = [{"instruction": "a\r\nb", "input": "c", "output": "d"}, {"text": "e"}]
    first = lakes.dedup(rows)
    second = lakes.curate([first.lake, lakes.dedup(rows).lake])
    assert {row["_id"] for row in second.data} == {row["_id"] for row in first.data}
    assert sorted(second.records, key=len) == [rows[1], rows[0] | {"instruction": "a\nb"}]


def test_a_dataframe_as_a_source(lakes):
    frame = lakes.dedup(documents("a", "b")).result.data.select("text")
    result = lakes.dedup(frame.union(frame)).result
    assert sorted(row.text for row in result.data.collect()) == ["a", "b"]
    assert (result.quarantine.count(), result.findings.count()) == (2, 2)


def test_stray_quotes_in_a_tsv_file_join_no_rows(lakes):
    source = lakes.file('text\tn\n"open\t1\nplain\t2\nfive foot 10"\t3\n', "rows.tsv")
    assert [row["text"] for row in lakes.curate(source).data] == ['"open', "plain", 'five foot 10"']


def test_a_table_whose_files_are_gone_is_named(lakes):
    write_deltalake(table := lakes.folder / "table", pa.table({"text": ["a"]}))
    next(table.glob("*.parquet")).unlink()
    with pytest.raises(InputError, match=r"table: version 0 needs part.* vacuumed"):
        lakes.curate(table)
