import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lakes import SHARED, chat, documents
from lakesieve import InputError
from lakesieve.records import json_text
from lakesieve.records.json_rows import RowMaker, original
from lakesieve.records.options import Reading
from lakesieve.records.runs import Records
from lakesieve.records.schemas import SchemaPlan

NO_EDITS = {"duplicates": {"enabled": False}}
CALL = {"id": "c1", "type": "function", "function": {"name": "move", "arguments": {"x": 1, "y": 2}}}
ASKED, ANSWERED = ("user", "Q"), ("assistant", "A")
USER, ASSISTANT = ({"role": role, "content": text} for role, text in (ASKED, ANSWERED))
LAYOUTS = [
    ("alpaca", {"instruction": "Q", "input": "", "output": "A"}, [ASKED, ANSWERED]),
    ("alpaca", {"Instruction": "Q", "input": None, "OUTPUT": 4}, [ASKED, ("assistant", "4")]),
    (
        "alpaca",
        {
            "instruction": "Q",
            "input": "I\nJ",
            "output": "A",
            "system": "S",
            "history": [["h", "i"]],
        },
        [("system", "S"), ("user", "h"), ("assistant", "i"), ("user", "Q\nI\nJ"), ANSWERED],
    ),
    (
        "sharegpt",
        {
            "conversations": [
                {"from": "human", "value": "Q"},
                {"from": "function_call", "value": '{"name":  "f"}'},
                {"from": "observation", "value": "{}"},
                {"from": "gpt", "value": "A", "weight": 0},
            ],
            "tools": "[]",
        },
        [ASKED, ("assistant", None), ("tool", "{}"), ANSWERED],
    ),
    ("openai", {"messages": [USER, ASSISTANT | {"tool_calls": [CALL]}]}, [ASKED, ANSWERED]),
    (
        "openai",
        chat(
            [{"type": "text", "text": "Q"}, {"type": "image"}, {"type": "text", "text": "R"}], "A"
        ),
        [("user", "Q\nR"), ANSWERED],
    ),
    ("openai", {"messages": json.dumps([USER, ASSISTANT])}, [ASKED, ANSWERED]),
    ("prompt_completion", {"prompt": "Q", "completion": "A"}, [ASKED, ANSWERED]),
    ("prompt_completion", {"prompt": [USER], "completion": [ASSISTANT]}, [ASKED, ANSWERED]),
    ("question_answer", {"question": "Q", "answer": "A", "meta": {"a": None}}, [ASKED, ANSWERED]),
    ("preference", {"prompt": "Q", "chosen": "A", "rejected": "B"}, [ASKED]),
    (
        "preference",
        {"prompt": "Q", "chosen": [USER, ASSISTANT], "rejected": [USER, ASSISTANT], "messages": []},
        [ASKED],
    ),
    ("kto", {"prompt": "Q", "completion": "A", "label": False}, [ASKED, ANSWERED]),
    ("kto", chat("Q", "A", kto_tag=True), [ASKED, ANSWERED]),
    ("labelled", {"text": "T", "label": "good"}, []),
    ("document", {"content": "T", "_id": {"$oid": "1"}, "Url": "a", "url": "b", "": 1}, []),
]


def test_every_layout_is_recognised_and_written_back(lakes):
    run = lakes.dedup([record for _, record, _ in LAYOUTS], **NO_EDITS)
    for row, (layout, record, turns) in zip(run.data, LAYOUTS, strict=True):
        assert json.loads(row["_shape"])["layout"] == layout
        assert [(m["role"], m["content"]) for m in row["messages"] or ()] == turns
        assert list(original(row).items()) == list(record.items())


@pytest.mark.parametrize("path", sorted(SHARED.glob("sft/*")), ids=lambda path: path.name)
def test_public_files_are_written_back(lakes, path):
    text = path.read_text(encoding="utf-8")
    lines = text.strip().split("\n")
    records = json.loads(text) if path.suffix == ".json" else [json.loads(x) for x in lines]
    assert lakes.dedup(path, **NO_EDITS).records == records


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=6)
)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.text(max_size=3), v, max_size=2)
)
EXTRAS = st.dictionaries(
    st.sampled_from(["a", "A", "b", "_id", "tools", "x.y"]), VALUES, max_size=3
)
PARTS = st.lists(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["text", "image", "tool_call", "reasoning"])},
        optional={"text": VALUES, "value": st.sampled_from(["", "a\n", '{"a": 1}', "{"])},
    ),
    max_size=4,
)
TURNS = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "Assistant", "tool", "function_call"])},
    optional={
        "content": VALUES | PARTS,
        "tool_calls": VALUES,
        "function_call": VALUES,
        "n": VALUES,
    },
)
PRESENT = VALUES.filter(lambda value: value not in (None, math.inf, -math.inf))
RECORDS = st.one_of(
    st.fixed_dictionaries({"text": PRESENT}),
    st.fixed_dictionaries({"messages": st.lists(TURNS, max_size=3).map(lambda t: [*t, ASSISTANT])}),
    st.fixed_dictionaries(
        {"instruction": PRESENT, "output": st.text() | st.integers()},
        optional={"input": VALUES, "system": VALUES},
    ),
)


@given(st.lists(st.builds(dict.__or__, RECORDS, EXTRAS), min_size=1, max_size=4))
def test_any_record_is_written_back(records):
    raws, plan = [json.dumps(record).encode() for record in records], SchemaPlan.of([], [])
    while True:
        run = Records(list(range(len(records))), raws, list(map(json_text.loads, raws)))
        chunk = RowMaker(plan.schema, Reading()).chunk(run)
        if plan.holds(chunk.kinds):
            break
        plan = plan.widened(chunk.kinds)
    assert [original(row) for row in chunk.batch.to_pylist()] == records


def test_tool_arguments_gain_no_keys_and_text_stays_beside_calls(lakes):
    turn = {**CALL, "function": {"name": "turn", "arguments": {"deg": 90}}}
    rows = [{"messages": [USER, ASSISTANT | {"tool_calls": [call]}]} for call in (CALL, turn)]
    answers = [row["messages"][-1] for row in lakes.curate(rows).data]
    assert [(a["content"], json.loads(a["tool_calls"])) for a in answers] == [
        ("A", [CALL]),
        ("A", [turn]),
    ]


def test_a_field_that_first_appears_or_changes_late_becomes_a_column(lakes):
    rows = [{"text": f"row {n}", "n": n, "mixed": n, "big": n} for n in range(3000)]
    rows += [{"text": "late", "n": 0.5, "mixed": "x", "big": 2**70, "new": True}, chat("Q", "A")]
    run = lakes.curate(rows)
    assert run.records == rows
    assert [run.data[1][name] for name in ("n", "mixed", "big", "new")] == [1.0, "1", "1", None]


def test_nan_as_python_writes_it_is_read(lakes):
    nan = float("nan")
    rows = [{"instruction": "Q", "input": nan, "output": "A", "score": nan, "meta": [nan]}]
    run = lakes.curate(rows)
    assert run.data[0]["messages"][0]["content"] == "Q"
    assert json.dumps(run.records) == json.dumps(rows)


def test_an_unknown_layout_lists_the_fields_and_the_option(lakes):
    rows = [{"titel": "a", "inhalt": "b"}, {"titel": "c", "inhalt": "b"}]
    with pytest.raises(InputError, match=r"fields found: 'titel', 'inhalt'.*--text COL"):
        lakes.curate(rows)
    assert lakes.curate(rows, text="inhalt").records == rows[:1]
    assert lakes.curate(rows, text=["titel", "inhalt"]).records == rows


@pytest.mark.parametrize(
    "rows",
    [
        [{"instruction": "Q", "input": "", "output": answer} for answer in ("A\r\n", "a", None)],
        [chat("Q", "A\r\n"), chat("Q", "a"), chat("Q", None)],
        documents("A\r\n", "a", None),
    ],
)
def test_a_table_keeps_its_columns(lakes, rows):
    pq.write_table(pa.Table.from_pylist(rows), path := lakes.folder / "rows.parquet")
    run = lakes.curate(path)
    assert list(run.data[0]) == [*rows[0], "_id", "_source", "_shape"]
    assert run.records == [json.loads(json.dumps(rows[0]).replace("\\r", ""))]
    assert run.removed in ({2: "exact_duplicate", 3: why} for why in ("no_answer", "no_text"))


@pytest.mark.parametrize("extra", [{}, {"name": "n"}])
def test_json_chats_beside_a_table_whose_turns_have_other_fields(lakes, extra):
    turns = [{"content": text, "role": role, **extra} for role, text in (ASKED, ANSWERED)]
    pq.write_table(pa.table({"messages": [turns]}), path := lakes.folder / "a.parquet")
    run = lakes.curate([path, lakes.file([chat("Fruit?\r\n", "Apple"), chat("q", "a")])])
    assert run.records[1] == chat("Fruit?\n", "Apple")
    assert run.removed == {2: "exact_duplicate"}


def test_ordinary_columns_are_not_taken_for_a_chat(lakes):
    rows = [{"text": text, "query": "none", "target": 0, "chat": "general"} for text in "ab"]
    assert lakes.curate(rows).records == rows


@pytest.mark.parametrize("text", [{"0": "a", "1": "b"}, ["a", "b"]])
def test_json_that_is_saved_by_column_is_refused(lakes, text):
    with pytest.raises(InputError, match="columns, not records"):
        lakes.curate([{"text": text}])
