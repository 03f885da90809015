from collections import Counter
from typing import ClassVar

import pyarrow as pa
import pytest
from lakes import Run, chat, documents
from lakesieve.jobs.job import Job
from lakesieve.jobs.runner import run_job
from lakesieve.jobs.settings import Settings
from lakesieve.stages import rows as rows_module
from lakesieve.stages.checks import Check, Outcome
from lakesieve.stages.kinds import Measure, RowStage
from lakesieve.stages.rows import Flag

INTACT = [
    "def f(x):\n\tif x < 1 and x > -1:\n\n        return '<b>&amp;</b>'  \n",
    "👨‍👩‍👧 می‌خواهم क्‍ष สวัสดี\u200bครับ",
    "x² ＋ ﬁ ①，全角。　\u00a0",
    "\x1b[31mred\x1b[0m\x0c",
]


def test_cleaning_leaves_good_text_alone(lakes):
    run = lakes.curate(documents(*INTACT))
    assert (run.records, run.table("findings")) == (documents(*INTACT), [])


def test_each_edit_has_a_finding(lakes):
    run = lakes.curate(documents("a\r\nb\rc", "d\x00e", "\ufefff\u200bg", "e\u200b\u0301"))
    assert run.records == documents("a\nb\nc", "de", "fg", "é")
    assert [finding[:2] for finding in run.found("edit")] == [
        (1, "line_ends"),
        (2, "control_characters"),
        (3, "zero_width"),
        (4, "unicode_form"),
        (4, "zero_width"),
    ]


def test_an_edited_record_is_still_written_back_field_by_field(lakes):
    def records(end):
        parts = [{"type": "text", "text": f"a{end}"}, {"type": "text", "text": f"b{end}c"}]
        tool = {"role": "tool", "content": '{\r\n"a": "e\u0301"}'}
        return [
            {"instruction": f"a{end}b", "input": f"c{end}", "output": f"d{end}", "note": "\r\n"},
            {"messages": [*chat(parts, "A")["messages"], tool]},
            {"prompt": "Q", "chosen": f"a{end}", "rejected": f"b{end}"},
        ]

    assert lakes.curate(records("\r\n")).records == records("\n")


def test_a_fix_can_be_switched_off(lakes):
    run = lakes.curate(documents("a\r\n\x00"), clean={"line_ends": False})
    assert run.records == documents("a\r\n")


def test_blank_rows_are_dropped_before_they_can_be_keepers(lakes):
    run = lakes.curate([chat("Q", "\u200b"), chat("Q", 0), *documents(" \n")])
    assert (run.removed, run.found("review")) == ({1: "empty_answer", 3: "empty_text"}, [])


def test_lengths_describe_the_kept_rows(lakes):
    rows = [chat("one two", "你好吗", "system"), chat("a", "b"), chat("a", "b"), *documents("1+1")]
    run = lakes.curate(rows)
    metrics = {m["metric"]: m["value"] for m in run.table("metrics") if m["check"] == "lengths"}
    assert metrics == run.summary["checks"]["lengths"]["metrics"]
    assert [metrics[f"tokens_{name}"] for name in ("total", "min", "p50", "max")] == [11, 2, 3, 6]
    assert (metrics["prompt_tokens_mean"], metrics["answer_tokens_max"]) == (1.5, 3)


def test_a_check_that_is_off_is_skipped(lakes):
    run = lakes.curate(documents("a", "a"), duplicates={"enabled": False})
    assert (run.kept, run.summary["checks"]["duplicates"]["status"]) == ([1, 2], "skipped")


def test_the_checks_share_one_tokenization(lakes, monkeypatch):
    calls, tokenize = [], rows_module.tokenize
    monkeypatch.setattr(rows_module, "tokenize", lambda texts: calls.append(1) or tokenize(texts))
    lakes.curate(documents("a", "b"))
    assert len(calls) == 1


class Shouting(Check, RowStage, Measure):
    name = "shouting"
    columns: ClassVar[pa.Schema] = pa.schema({"_one": pa.int64()})

    def apply(self, rows):
        texts = enumerate(rows.content.texts.to_pylist())
        return rows, [Flag(n, "all_capitals", "drop", "") for n, text in texts if text[1].isupper()]

    def describe(self, rows):
        return {"_one": [1] * len(rows)}

    def measure(self, described):
        return Counter(quiet=described.num_rows)

    def judge(self, evidence):
        return Outcome("warn", {"loud": evidence.count("drop"), **evidence.state})


def run_checks(lakes, rows, *checks):
    settings = Settings(engine="embedded")
    return Run(run_job(Job("own", checks, settings), [lakes.file(rows)], lakes.folder / "lake"))


def test_the_runner_runs_a_check_that_it_has_never_heard_of(lakes):
    run = run_checks(lakes, documents("HELLO", "hello"), Shouting())
    assert run.removed == {1: "all_capitals"}
    assert run.summary["checks"]["shouting"]["metrics"] == {"loud": 1, "quiet": 1}


def test_a_check_that_crashes_publishes_nothing(lakes):
    with pytest.raises(IndexError):
        run_checks(lakes, documents("x"), Shouting())
    assert not (lakes.folder / "lake").exists()
