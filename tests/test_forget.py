import html
import json
import zipfile
from datetime import UTC, datetime

import lakesieve
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from exports import exported, rebuild, records_in
from lakes import ROOT, chat, cli, contents, documents, read
from lakesieve import InputError
from lakesieve.erasure import table_files
from lakesieve.lake import tables
from lakesieve.lake.decisions import Decision, DecisionLog

SECRET = "Zorblatt hides the vermilion ledger under the 紫檀匣子 beside the old harbour crane"
TRACES = ["zorblatt", "vermilion", "紫檀", "quillonby"]


def decoded(lake):
    """Every file in the lake, whatever version it is of."""
    for file in (own for own in lake.rglob("*") if own.is_file()):
        if file.suffix == ".parquet":
            own = pq.ParquetFile(file)
            yield file, repr([own.read().to_pylist(), own.metadata.to_dict()])
        elif file.suffix == ".json" and file.parent.name != "_delta_log":
            yield file, repr(json.loads(file.read_bytes()))
        else:
            yield file, html.unescape(file.read_bytes().decode(errors="replace"))


def traces(lake, words=TRACES):
    return {
        (str(file.relative_to(lake)), word)
        for file, text in decoded(lake)
        for word in words
        if word in text.lower()
    }


def others(count, start=0):
    return [
        chat(f"What is {n} and {n}?", f"It is {2 * n}.", user=f"u{n % 3}", topic="sums")
        for n in range(start, start + count)
    ]


def private():
    answer = f"{SECRET}, Zorblatt\r\nsays. Nobody knows of it, or will until spring."
    own = [chat("Where is it?", answer), chat("Where is it?", answer + " Ever.")]
    own += [chat("What is 1 and 1?", "Zorblatt says three."), chat("Vermilion?", "")]
    return [record | {"user": "quillonby", "topic": "vermilion"} for record in own[:1] + own]


@pytest.fixture
def lake(lakes):
    """Reruns, an append, an audit, a review, an export and a compaction."""
    first = lakes.file(others(30), "first.jsonl")
    broken = '{"user": "quillonby", "messages": "Zorblatt\n'
    lines = "".join(json.dumps(own, ensure_ascii=False) + "\n" for own in private())
    theirs = lakes.file(lines + broken, "theirs.jsonl")
    options = {"slice": "user", "label": "topic", "retention": {"slices": ["user"]}}
    lakes.curate(first, "lake", **options)
    for _ in range(2):
        run = lakes.curate([first, theirs], "lake", **options)
    lakes.curate(lakes.file(others(30, 30), "later.jsonl"), "lake", append=True, **options)
    lakes.leakage(run.lake, [{"question": "What is 7 and 7?"}], "lake")
    (row,) = (own for own in run.data if "hides" in str(own))
    decision = Decision("1", "1", datetime.now(UTC), "Ann", "", row["_id"], "keep", SECRET)
    DecisionLog(run.lake / "decisions").append([decision])
    exported(lakes, run.lake)
    DeltaTable(run.lake / "data").optimize.compact()
    places = {name.partition("/")[0] for name, _ in traces(run.lake)}
    assert places >= {"data", "quarantine", "findings", "profiles", "metrics", "runs", "decisions"}
    return run.lake


@pytest.mark.parametrize("asked", [{"group": "User=quillonby"}, {"source": "theirs.jsonl"}])
def test_no_file_holds_the_erased_text_and_it_stays_out(lakes, lake, asked):
    before, files = contents(lake), dict(decoded(lake))
    shown = lakesieve.forget(lake, **asked)
    assert dict(decoded(lake)) == files
    done = lakesieve.forget(lake, **asked, confirm=True)
    assert done == shown | {"erased": True}
    assert (done["rows"], [own["rows"] for own in done["exports"]]) == (6, [2])
    assert traces(lake) == set()
    assert contents(lake)["data"] == [own for own in before["data"] if "quillonby" not in own]
    assert {own["_id"] for own in read(lake / "sketches")} == {
        own["_id"] for own in read(lake / "data")
    }
    assert len(pa.table(DeltaTable(lake / "data", 0).scan())) == 30

    options = {"slice": "user", "label": "topic"}
    resent = lakes.file(
        [record | {"sent": "again"} for record in private()[:1]] + private() + others(1, 99)
    )
    summary = lakes.curate(resent, "lake", append=True, **options).summary
    assert (summary["forgotten"], summary["rows"]["not_sampled"], summary["rows"]["kept"]) == (
        6,
        6,
        1,
    )
    lakes.curate(lakes.folder / "theirs.jsonl", "lake", append=True, **options)
    assert lakesieve.publish(lake, engine="embedded").summary["rows"]["kept"] == 61
    assert traces(lake) == set()
    assert lakesieve.forget(lake, **asked, confirm=True)["rows"] == 0


def test_an_id_takes_its_copies_and_nothing_else(lakes, lake):
    (row,) = (own for own in read(lake / "data") if "hides" in str(own))
    done = lakesieve.forget(lake, id=row["_id"], confirm=True)
    assert (done["rows"], done["copies"]) == (2, 1)
    assert traces(lake, ["ledger", "紫檀", row["_id"]]) == set()
    assert len(read(lake / "data")) == 61
    with pytest.raises(InputError, match="erased or vacuumed"):
        rebuild(done["exports"][0]["path"])
    assert "ledger" not in str(records_in(exported(lakes, lake)))


def test_the_command_acts_only_when_confirmed(lakes):
    lake = lakes.dedup(lakes.file(documents(SECRET, "b"), "a.jsonl")).lake
    command = ["forget", lake, "--id", read(lake / "data")[0]["_id"]]
    assert "run it again with --yes" in cli(*command, input="yes\n").stdout
    assert len(read(lake / "data")) == 2
    assert cli(*command, "--yes").returncode == 0
    assert len(read(lake / "data")) == 1
    for flags in (["--id=typo"], ["--source=b.jsonl"], ["--group=user=x"], ["--group=x"], []):
        assert cli("forget", lake, *flags, "--yes").returncode == 2


def test_another_sources_row_stays_though_it_has_the_same_text_or_id(lakes):
    old = lakes.file([{"id": 1, "text": "Zorblatt was here"}, {"id": 2, "text": "Thanks " * 9}])
    new = lakes.file([{"id": 1, "text": "Someone else"}, {"id": 3, "text": "Thanks " * 9}])
    lakes.dedup(old, "lake", id="id")
    lake = lakes.dedup(new, "lake", id="id", replace=True).lake
    assert lakesieve.forget(lake, source=old, confirm=True)["staying_ids"] == ["3"]
    assert (traces(lake), len(read(lake / "data"))) == (set(), 2)
    assert lakes.dedup(new, "lake", id="id").kept == [1, 2]


def test_a_pseudonym_is_found_by_the_name_and_a_mixs_repeats_go_too(lakes):
    records = [chat(SECRET, "Noted.", user="ann.lee@gmail.com"), *others(3)]
    lake = lakes.curate(records, group="user").lake
    mix = lakes.run("mix", lake, size=8, repeat=2).lake
    for own, rows in ((lake, 1), (mix, 2)):
        assert (
            lakesieve.forget(own, group={"user": "ann.lee@gmail.com"}, confirm=True)["rows"] == rows
        )
        assert traces(own) == set()
    assert lakes.curate(records, lake, group="user", replace=True).summary["forgotten"] == 1


def test_audits_and_votes_are_erased_too(lakes):
    source = lakes.file([{"text": SECRET, "user": "quillonby"}])
    audit = lakes.leakage(source, [{"text": SECRET[:8].upper() + SECRET[8:]}], "audit").lake
    lakes.drift(source, documents("other"), "audit")
    lakesieve.forget(audit, source=source, confirm=True)
    assert {name.partition("/")[0] for name, _ in traces(audit)} <= {"reference_items"}
    votes = [
        {"item": n, "who": who, "label": n % 2} for n in range(9) for who in ("a", "b", "quillonby")
    ]
    columns = {"item": "item", "annotator": "who", "label": "label"}
    lake = lakes.run("agreement", votes, "votes", **columns).lake
    lakesieve.forget(lake, group="who=quillonby", confirm=True)
    assert lakes.run("agreement", votes, "votes", **columns).summary["forgotten"] == 9
    assert (traces(lake), len(read(lake / "annotators"))) == (set(), 4)


@pytest.mark.parametrize("table", [tables.FINDINGS, tables.QUARANTINE, tables.DATA])
def test_an_erasure_that_is_cut_off_is_finished_by_the_next(lake, monkeypatch, table):
    (row,) = (own for own in read(lake / "data") if "hides" in str(own))
    erase = table_files.erase

    def cut_off(own, *arguments):
        if own == table:
            raise OSError("No space left on device")
        erase(own, *arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(table_files, "erase", cut_off)
        lakesieve.forget(lake, id=row["_id"], confirm=True)
    lakesieve.forget(lake, id=row["_id"], confirm=True)
    assert traces(lake, ["ledger", "紫檀"]) == set()


def test_a_lake_of_the_first_release_can_be_exported_and_erased_from(lakes):
    with zipfile.ZipFile(ROOT / "tests" / "data" / "lake-format-1.zip") as archive:
        archive.extractall(lakes.folder / "old")
    lake = next(lakes.folder.glob("old/**/lakesieve.json")).parent
    rows = read(lake / "data")
    assert len(records_in(exported(lakes, lake))) == len(rows)
    lakesieve.forget(lake, id=rows[0]["_id"], confirm=True)
    assert (traces(lake, [rows[0]["_id"]]), len(read(lake / "data"))) == (set(), len(rows) - 1)


def test_a_forgotten_sources_plain_ids_do_not_block_another_sources(lakes):
    def numbered(*texts):
        return lakes.file([{"id": n, "text": text} for n, text in enumerate(texts)])

    lake = lakes.dedup(old := numbered("old", "older"), "lake", id="id").lake
    lakesieve.forget(lake, source=old, confirm=True)
    run = lakes.dedup(numbered("old", "new"), "lake", id="id", append=True)
    assert (run.summary["forgotten"], run.records) == (1, [{"id": 1, "text": "new"}])


@pytest.mark.parametrize(
    ("value", "spelt"), [("张三", r'"\u5f20\u4e09"'), (42, "42"), (1234, "[1234]")]
)
def test_a_broken_record_goes_only_if_it_has_the_value_itself(lakes, value, spelt):
    lines = [json.dumps({"text": "a", "user": value}), *(json.dumps({"text": own}) for own in "bc")]
    lines += [f'{{"text": "Zorblatt", "user": {spelt}', f'{{"text": "about {value} and more']
    lake = lakes.dedup(lakes.file("\n".join(lines))).lake
    lakesieve.forget(lake, group={"user": value}, confirm=True)
    assert (traces(lake), len(read(lake / "quarantine"))) == (set(), 1)
