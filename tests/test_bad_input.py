import gzip
import json

import pytest
from lakes import chat, documents
from lakesieve import InputError
from lakesieve.records.problems import MAX_RECORD_BYTES

GOOD = [json.dumps(chat(f"question {n}", f"answer {n}")).encode() for n in range(12)]
BAD = {
    b'{"messages": [': "broken_json",
    b'{"text": "caf\xe9"}': "bad_bytes",
    b'{"text": "\\ud800"}': "bad_bytes",
    b'{"messages": [{"role": "wizard", "content": "x"}]}': "unknown_role",
    b'{"messages": [{"role": "user", "content": "x"}]}': "no_answer",
    b'{"instruction": "x", "output": null}': "no_answer",
    b'{"messages": [5]}': "bad_turn",
    b'{"other": 1}': "unknown_layout",
    b"[1, 2]": "not_an_object",
    b'{"text": "x", "deep": ' + b"[" * 101 + b"]" * 101 + b"}": "too_deep",
    b'{"text": ' + b"[" * 100_000: "too_deep",
}


def test_unreadable_records_are_quarantined_with_their_text_and_place(lakes):
    source = lakes.file(b"\n".join([*BAD, *GOOD]))
    run = lakes.dedup(source)
    assert [(r["_raw"], r["_source"], r["reason"]) for r in run.table("quarantine")] == [
        (raw.decode(errors="backslashreplace"), f"{source}:{line}", reason)
        for line, (raw, reason) in enumerate(BAD.items(), 1)
    ]
    assert (len(run.kept), len(run.found("drop")), run.summary["verdict"]) == (12, 11, "warn")


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json"])
def test_a_record_over_the_size_limit(lakes, name):
    rows = documents("before", "x" * (MAX_RECORD_BYTES + 5_000_000), "after")
    run = lakes.curate(lakes.file(json.dumps(rows) if name == "array.json" else rows, name))
    assert (run.kept, run.removed) == ([1, 3], {2: "too_large"})


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("damage", [('"b"', '"b'), ('"b"', '{"b"'), ('"b"', '"b" 1')])
def test_one_broken_member_of_an_array_costs_only_itself(lakes, indent, damage):
    text = json.dumps(documents("a", "b", "c"), indent=indent).replace(*damage)
    run = lakes.curate(lakes.file(text, "rows.json"))
    assert (run.records, run.removed) == (documents("a", "c"), {2: "broken_json"})


def test_broken_csv_rows(lakes):
    content = b'text,n\na,1\n"stray,2\nb,3\n"c",4\nd,5,6\ne\n\xff,7\nf,8\ng,9\n'
    run = lakes.curate(lakes.file(content, "rows.csv"))
    assert [row["text"] for row in run.data] == list("abcfg")
    assert run.removed == {2: "broken_row", 5: "broken_row", 6: "broken_row", 7: "bad_bytes"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no records"),
        ("[]", "no records"),
        ('{"text": " "}', "no rows are left"),
        ('{"text": "a"}\nbroken\nbroken', "2 of 3 records are unreadable"),
        ('{"text": "你好"}'.encode("gb18030"), "--encoding"),
    ],
)
def test_a_failed_run_leaves_data_untouched(lakes, content, cause):
    before = lakes.curate(lakes.file(documents("old"), "rows.json"), "lake").data
    run = lakes.curate(lakes.file(content, "rows.json"), "lake")
    assert (run.summary["verdict"], run.summary["published"]) == ("fail", False)
    assert cause in " ".join(run.summary["messages"])
    assert (run.data, run.result.data.count()) == (before, 0)
    assert (run.lake / "runs" / run.summary["run_id"] / "summary.json").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.jsonl.gz", gzip.compress(b"\n".join(GOOD * 5000))[:-200]),
        ("cut.json", b"[" + b",".join(GOOD)),
        ("cut.parquet", b"PAR1 and no more"),
        ("rows.xlsx", b"PK"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unknown_file_is_refused_by_name(lakes, name, content):
    with pytest.raises(InputError, match=name):
        lakes.curate(lakes.file(content, name), "lake")
    assert not (lakes.folder / "lake" / "data").exists()


@pytest.mark.parametrize("option", ["id", "label", "text", "keep_by"])
def test_a_missing_column_is_named(lakes, option):
    with pytest.raises(InputError, match=r"nope.*found: '?text"):
        lakes.curate(documents("a"), **{option: "nope"})


@pytest.mark.parametrize(
    ("ids", "cause"),
    [([1, 2, 1], "'k' repeats the value '1'"), ([1, None], r"'k' is empty at .*:2")],
)
def test_repeated_and_null_ids_are_refused(lakes, ids, cause):
    with pytest.raises(InputError, match=cause):
        lakes.curate([{"k": k, "text": f"row {n}"} for n, k in enumerate(ids)], id="k")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("duplicates:\n  treshold: 0.9", "unknown setting 'duplicates.treshold'"),
        ("duplicates:\n  threshold: 80", "'duplicates.threshold'.*less than or equal to 1"),
        ("duplicates:\n  keep: best", "keep_by"),
        ("append: true\nreplace: true", "not both"),
        ("encoding: klingon", "unknown encoding"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_wrong_config_is_refused(lakes, config, cause):
    with pytest.raises(InputError, match=cause):
        lakes.curate(documents("a"), config=lakes.file(config, "config.yaml"))
