import csv
import json
import os
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import h5py
import lakesieve
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable
from exports import export, exported, manifest_of, rebuild, records_in
from hypothesis import given, settings
from hypothesis import strategies as st
from lakes import SAMPLE, SHARED, Lakes, chat, cli, documents, read
from lakesieve import InputError
from lakesieve.delivery.destination import Destination

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"城市": {}}}}
CALL = {"name": "weather", "arguments": {"城市": "北京"}}
SHAREGPT_CALL = {
    "conversations": [
        {"from": "human", "value": "北京天气？"},
        {"from": "function_call", "value": json.dumps(CALL, ensure_ascii=False)},
        {"from": "observation", "value": '{"temp": 3}'},
        {"from": "gpt", "value": "三度。"},
    ],
    "tools": json.dumps([WEATHER], ensure_ascii=False),
}
ALPACA = {"instruction": "Translate.", "input": "Hello\nworld", "output": "你好"}
TWO_TURNS = {
    "messages": [
        {"role": role, "content": text}
        for role, text in zip(["system", *["user", "assistant"] * 2], "sabcd", strict=True)
    ]
}


def said(*texts, roles=("user", "assistant")):
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]


def load(folder, tmp_path):
    import datasets

    datasets.disable_progress_bars()
    return datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))


def left_out(folder):
    with (folder / "left_out.csv").open(encoding="utf-8-sig", newline="") as file:
        return {
            int(own["_source"].rpartition(":")[2]): own["reason"] for own in csv.DictReader(file)
        }


@pytest.mark.parametrize("path", sorted((SHARED / "sft").glob("*")), ids=lambda path: path.name)
def test_public_files_come_back_as_they_were(lakes, path):
    text = path.read_text(encoding="utf-8")
    lines = (json.loads(line) for line in text.split("\n") if line.strip())
    records = json.loads(text) if path.suffix == ".json" else [*lines]
    lake = lakes.dedup(path, duplicates={"enabled": False}).lake
    assert records_in(exported(lakes, lake)) == records_in(exported(lakes, path)) == records
    assert load(exported(lakes, lake, format="parquet"), lakes.folder)["train"].to_list() == records


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda own: st.lists(own, max_size=3) | st.dictionaries(st.sampled_from("abc"), own),
    max_leaves=5,
)


def decoded(folder, format):
    if format == "jsonl":
        return records_in(folder)
    rows = []
    for shard in manifest_of(folder)["shards"]:
        if format == "parquet":
            table = pq.read_table(folder / shard["path"])
            spelt = [own.name for own in table.schema if own.type == pa.json_()]
            columns = table.to_pydict()
        else:
            with h5py.File(folder / shard["path"]) as file:
                assert all(own.chunks for own in file.values())
                spelt = [name for name, own in file.items() if own.attrs["encoding"] == "json"]
                columns = {
                    name: (own.asstr() if own.dtype == object else own)[:].tolist()
                    for name, own in file.items()
                }
        columns |= {name: [json.loads(own or "null") for own in columns[name]] for name in spelt}
        rows += [
            dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)
        ]
    return rows


@pytest.mark.parametrize("format", ["jsonl", "parquet", "hdf5"])
@settings(max_examples=12)
@given(st.lists(st.fixed_dictionaries({"text": st.text(), "x": values, "y": values}), min_size=1))
def test_any_values_survive_each_format(tmp_path_factory, format, records):
    lakes = Lakes(tmp_path_factory.mktemp("any"))
    folder = exported(lakes, records, format=format, shard_mb=0.0001)
    assert decoded(folder, format) == records


def test_numbers_that_json_lacks_are_not_turned_into_nulls(lakes):
    text = '{"text":"a","x":NaN,"y":[Infinity,null]}\n{"text":"b","x":1.5,"y":null}\n'
    (shard,) = exported(lakes, lakes.file(text)).glob("train/*")
    assert shard.read_text() == text


def test_a_tables_types_are_kept_in_parquet(lakes):
    table = pa.table(
        {
            "text": ["a", "b"],
            "n": pa.array([1, None], pa.int32()),
            "price": pa.array([Decimal("1.50"), Decimal("100.25")], pa.decimal128(9, 2)),
            "at": [datetime(2024, 1, 2, tzinfo=UTC), None],
            "meta": [{"a": 1, "b": None}, {"a": None, "b": b"\xff"}],
        }
    )
    pq.write_table(table, source := lakes.folder / "rows.parquet")
    (shard,) = exported(lakes, source, format="parquet").glob("train/*")
    assert pq.read_table(shard).equals(table)
    assert load(exported(lakes, source), lakes.folder)["train"][0]["price"] == "1.50"


def test_each_layout_of_a_plain_chat(lakes):
    source = lakes.file([ALPACA | {"id": 1}, TWO_TURNS])
    assert records_in(exported(lakes, source, layout="alpaca")) == [
        ALPACA | {"system": "", "history": [], "id": 1},
        {"instruction": "c", "input": "", "output": "d", "system": "s", "history": [["a", "b"]]},
    ]
    assert records_in(exported(lakes, source, layout="openai")) == [
        {"messages": said("Translate.\nHello\nworld", "你好"), "id": 1},
        TWO_TURNS,
    ]
    turns = records_in(exported(lakes, source, layout="sharegpt"))[1]["conversations"]
    assert [own["from"] for own in turns] == ["system", "human", "gpt", "human", "gpt"]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_tool_calls_go_from_sharegpt_to_openai_and_back(lakes, format):
    there = exported(lakes, [SHAREGPT_CALL], layout="openai", format=format)
    (record,) = decoded(there, format)
    (call,), result = record["messages"][1]["tool_calls"], record["messages"][2]
    assert json.loads(call["function"]["arguments"]) == CALL["arguments"]
    assert (result["role"], result["tool_call_id"]) == ("tool", call["id"])
    assert record["tools"] == [{"type": "function", "function": WEATHER}]
    assert load(there, lakes.folder)["train"].to_list() == [record]
    assert records_in(exported(lakes, [record], layout="sharegpt")) == [SHAREGPT_CALL]


def answered(content, **fields):
    return {"messages": [*said("q"), {"role": "assistant", "content": content, **fields}]}


def test_what_a_layout_cannot_hold_is_listed_and_not_flattened(lakes):
    parts = [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "4"}]
    picture = [
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": "a.png"}},
    ]
    records = [
        answered("fine", loss_weight=1.0),
        SHAREGPT_CALL,
        answered(parts),
        answered(picture),
        answered("bad", weight=0),
        answered("Let me look.", tool_calls=[{"id": "7", "type": "function", "function": CALL}]),
        {"messages": said("a", "b", roles=["user"] * 2) + said("c", roles=["assistant"])},
        {"text": "A document."},
    ]
    source = lakes.file("".join(json.dumps(own) + "\n" for own in records) + "{broken\n")
    always = {8: "not_a_chat", 9: "broken_json"}
    shared = {3: "reasoning", 4: "attachments", 5: "turn_fields"} | always
    for layout, reasons in {
        "alpaca": shared | {2: "tool_calls", 6: "tool_calls", 7: "turn_order"},
        "sharegpt": shared | {6: "text_beside_call"},
        "openai": always,
    }.items():
        summary = export(source, to := lakes.folder / layout, layout=layout).summary
        assert (summary["verdict"], left_out(to)) == ("warn", reasons)
        assert len(records_in(to)) + len(reasons) == manifest_of(to)["rows"]["input"] == 9
    answers = [own["messages"][1] for own in records_in(to)]
    assert answers[2] == {"role": "assistant", "content": "4", "reasoning_content": "Hm."}
    assert (answers[3]["content"], answers[4]["weight"]) == (picture, 0)


def test_nothing_appears_if_no_row_fits(lakes):
    done = cli("export", lakes.file(documents("a")), "--to", lakes.folder / "x", "--layout=alpaca")
    assert (done.returncode, "--layout source" in done.stderr) == (1, True)
    assert [own.name for own in lakes.folder.iterdir()] == ["source-0.jsonl"]


PROMPT = said("Hi", "Hello", "Is 7 prime?")
ENDINGS = {"chosen": "Yes", "rejected": "Yes, and so is 9"}
TRANSCRIPT = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Is 7 prime?\n\nAssistant: "


@pytest.mark.parametrize(
    "pair",
    [
        {side: said("Hi", "Hello", "Is 7 prime?", text) for side, text in ENDINGS.items()},
        {side: TRANSCRIPT + text for side, text in ENDINGS.items()},
        {"prompt": TRANSCRIPT.rstrip(" "), **ENDINGS},
        {"instruction": "Is 7 prime?", "history": [["Hi", "Hello"]], **ENDINGS},
        {"prompt": PROMPT}
        | {side: said(text, roles=["assistant"]) for side, text in ENDINGS.items()},
    ],
)
def test_a_pair_keeps_its_whole_prompt(lakes, pair):
    lake = lakes.dedup([pair]).lake
    sides = {side: said(text, roles=["assistant"]) for side, text in ENDINGS.items()}
    assert records_in(exported(lakes, lake, layout="openai")) == [{"prompt": PROMPT, **sides}]
    assert records_in(exported(lakes, lake, layout="alpaca")) == [
        {"instruction": "Is 7 prime?", "input": "", **ENDINGS, "history": [["Hi", "Hello"]]}
    ]
    (record,) = records_in(folder := exported(lakes, lake, layout="sharegpt", title="pairs"))
    assert [own["value"] for own in record["conversations"]] == ["Hi", "Hello", "Is 7 prime?"]
    assert record["rejected"] == {"from": "gpt", "value": ENDINGS["rejected"]}
    entry = json.loads((folder / "dataset_info.json").read_text())["pairs"]
    assert (entry["ranking"], entry["formatting"], entry["file_name"]) == (
        True,
        "sharegpt",
        "train",
    )
    assert {*entry["columns"].values()} == {*record}


def test_tables_and_gated_rows_are_converted_too(lakes):
    pq.write_table(pa.Table.from_pylist([TWO_TURNS]), table := lakes.folder / "chats.parquet")
    gated = lakes.gate([TWO_TURNS], {"type": "object"}).lake
    for source in (table, gated):
        assert records_in(exported(lakes, source, layout="openai")) == [TWO_TURNS]
    spreadsheet = lakes.file("Instruction;Output\nq;a\n", "rows.csv")
    assert records_in(exported(lakes, spreadsheet, layout="openai")) == [chat("q", "a")]


@pytest.fixture
def splits(lakes):
    rows = [chat(f"Question {n}?", f"Answer {n}", user=n // 3) for n in range(300)]
    rows[-1] |= {"late": {"key": 1}}
    test_set = lakes.file([{"question": "What is the airspeed of a swallow?"}], "bench.jsonl")
    curated = lakes.curate(lakes.file(rows, "raw/chats.jsonl"), against=test_set)
    return lakes.split(curated.lake, group="user", test=0.2, validation=0.1)


@pytest.mark.parametrize("format", ["jsonl", "parquet", "hdf5"])
def test_datasets_loads_each_split(lakes, splits, format):
    folder = exported(lakes, splits.lake, layout="sharegpt", format=format, shard_mb=0.002)
    loaded = load(folder, lakes.folder)
    assert len(manifest_of(folder)["shards"]) > 5
    for side in ("train", "validation", "test"):
        assert sorted(loaded[side]["user"]) == sorted(
            r["user"] for r in splits.data if r["split"] == side
        )


def test_the_manifest_and_the_card_trace_the_rows_to_their_sources(lakes, splits):
    folder = exported(lakes, splits.lake, licence="raw=CC-BY-4.0", title="my <b>set")
    found, (source,) = manifest_of(folder), manifest_of(folder)["sources"]
    assert (source["licence"], source["path"]) == (
        "CC-BY-4.0",
        str(lakes.folder / "raw/chats.jsonl"),
    )
    assert source["hash"].startswith("sha256:")
    assert [own["job"] for own in found["steps"]] == ["curate", "split"]
    assert found["steps"][0]["settings"]["duplicates"]["threshold"] == 0.8
    assert (found["inputs"][0]["version"], found["hold_out"]["split"]["group"]) == (0, ["user"])
    assert found["hold_out"]["test_sets"][0]["path"].endswith("bench.jsonl")
    _, header, body = (folder / "README.md").read_text().split("---\n", 2)
    assert (yaml.safe_load(header)["license"], "<b>" in body) == ("cc-by-4.0", False)
    assert len(read(splits.lake / "exports")) == 300
    with pytest.raises(InputError, match="fits no source"):
        exported(lakes, splits.lake, licence="wiki=MIT")


def test_a_lake_goes_on_after_an_export(lakes):
    lake = lakes.curate(SAMPLE, "lake").lake
    exported(lakes, lake)
    assert lakes.curate([chat("New?", "Yes.")], "lake", append=True).summary["rows"]["kept"] == 1


def test_verify_names_each_changed_missing_and_extra_shard(lakes, splits):
    folder = exported(lakes, splits.lake)
    (folder / "LICENSE").write_text("MIT")
    (folder / "README.md").write_text("Filled in.")
    assert cli("verify", folder).returncode == 0
    train, test = (next(folder.glob(f"{side}/*")) for side in ("train", "test"))
    train.write_bytes(train.read_bytes().replace(b"Answer", b"answer", 1))
    test.rename(folder / "validation" / "more.jsonl")
    done = cli("verify", folder)
    assert done.returncode == 1
    for line in (f"{train.name} is changed", f"{test.name} is missing", "more.jsonl is extra"):
        assert line in done.stderr
    assert cli("verify", lakes.folder).returncode == 2


def files_of(folder):
    return {own.relative_to(folder): own.read_bytes() for own in folder.rglob("*") if own.is_file()}


@pytest.mark.parametrize("format", ["jsonl", "parquet", "hdf5"])
def test_rebuild_gives_the_same_bytes_after_the_lake_has_moved_on(lakes, splits, format):
    folder = exported(
        lakes, splits.lake, format=format, shard_mb=0.004, shuffle=format == "parquet"
    )
    before = files_of(folder)
    lakes.split([chat("More?", "Yes.", user=900)], splits.lake, group="user", append=True)
    DeltaTable(splits.lake / "data").optimize.compact()
    rebuild(folder / "manifest.json", again := lakes.folder / "again")
    shutil.rmtree(folder / "train")
    (folder / "README.md").unlink()
    rebuild(folder)
    assert files_of(again) == files_of(folder) == before


def test_rebuild_names_the_input_that_changed(lakes):
    one, other = lakes.file(documents("a")), lakes.file(documents("b"))
    folder, lake = exported(lakes, [one, other]), lakes.dedup(one, "lake").lake
    of_lake = exported(lakes, lake)
    other.write_text('{"text": "c"}\n')
    with pytest.raises(InputError, match=f"{other.name} has changed"):
        rebuild(folder)
    shutil.rmtree(lake)
    lakes.dedup(other, "lake")
    with pytest.raises(InputError, match="lake/data has been made anew"):
        rebuild(of_lake)
    assert lakesieve.verify(folder)["verdict"] == "pass"


def test_only_an_exports_own_files_are_replaced(lakes):
    source, to = lakes.file(documents("a", "b")), lakes.folder / "out"
    notes = lakes.file("mine", "out/README.md")
    with pytest.raises(InputError, match=r"holds README\.md, and no export"):
        export(source, to, replace=True)
    notes.unlink()
    export(source, to, shard_mb=0.00001)
    export(source, to)
    assert len([*to.glob("train/*")]) == 1
    with pytest.raises(InputError, match="holds an export of"):
        export(other := lakes.file(documents("c")), to)
    notes.write_text("filled in")
    with pytest.raises(InputError, match=r"README\.md was changed"):
        export(source, to)
    export(other, to, replace=True)
    mine = lakes.file("mine", "out/train/mine.txt")
    with pytest.raises(InputError, match=r"mine\.txt, which is not the export's"):
        export(other, to, replace=True)
    assert (mine.read_text(), records_in(to)) == ("mine", documents("c"))


@pytest.mark.parametrize("renames", [0, 1])
def test_an_export_that_is_cut_off_leaves_the_old_one_whole(lakes, monkeypatch, renames):
    source = lakes.file(documents("old"))
    before = files_of(to := exported(lakes, source))
    source.write_text('{"text": "new"}\n')

    def cut_off(self):
        if renames:
            os.rename(self.path, self.workshop / "earlier")
        raise OSError("No space left on device")

    monkeypatch.setattr(Destination, "publish", cut_off)
    with pytest.raises(OSError, match="No space"):
        export(source, to)
    assert (files_of(to), [*lakes.folder.glob(".*")]) == (before, [])


def test_two_exports_do_not_share_a_folder(lakes):
    with Destination(to := lakes.folder / "out").reserved():
        done = cli("export", SAMPLE, "--to", to)
    assert (done.returncode, "another run is writing" in done.stderr) == (2, True)


def test_a_split_cannot_name_a_folder_elsewhere(lakes):
    with pytest.raises(InputError, match="a split cannot be named"):
        exported(lakes, [{"text": "a", "split": "../x"}])
    assert manifest_of(exported(lakes, [{"text": "a", "split": "../x"}], split_by=""))[
        "splits"
    ] == {"train": 1}


def test_an_export_is_a_source_and_its_manifest_is_no_row(lakes):
    records = [{"text": "a", "x": [1.5, True]}]
    again = exported(lakes, exported(lakes, records), format="parquet")
    assert repr(decoded(again, "parquet")) == repr(records)
