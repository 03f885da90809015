"""What runs make of reviewers' decisions."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import lakesieve
import oracle
import pytest
from deltalake import DeltaTable
from lakes import chat, comparable, documents, field, odcs, read
from lakesieve import InputError
from lakesieve.records.json_rows import original
from reviewing import Reviewer

LOOP = "again and " * 200
ROWS = [
    {"text": oracle.prose(1), "label": "a"},
    {"text": oracle.prose(1) + " more", "label": "a"},
    {"text": oracle.prose(2), "label": "b"},
    {"text": LOOP, "label": "a"},
    {"text": "第五行的文字。", "label": "b"},
    {"text": oracle.prose(2), "label": "b"},
]


def records(lake):
    return sorted((original(row) for row in read(lake / "data")), key=str)


@pytest.fixture
def source(lakes):
    return lakes.file(ROWS, "rows.jsonl")


@pytest.fixture
def ann(lakes, source):
    assert lakes.curate(source, "lake").kept == [1, 3, 5]
    return Reviewer(lakes.folder / "lake")


@pytest.mark.parametrize("way", ["publish", "rerun", "reordered", "append"])
def test_decisions_are_applied_and_then_stay(lakes, source, ann, way):
    ann.decide("keep", 2, 4, note="meant so")
    ann.decide("drop", 3)
    ann.decide("relabel", 5, label="c")
    ann.correct(5, "text", "改过的文字，请写信到 ann.lee@gmail.com")
    expected = [*ROWS[:2], ROWS[3], {"text": "改过的文字，请写信到 [EMAIL_1]", "label": "c"}]
    for _ in range(2):
        if way == "publish":
            source.unlink(missing_ok=True)
            run = ann.publish()
        elif way == "append":
            run = lakes.curate(documents("new"), "lake", append=True)
        else:
            run = lakes.curate(
                lakes.file(ROWS[:: -1 if way == "reordered" else 1], source.name), "lake"
            )
        assert records(run.lake) == sorted(expected + documents("new") * (way == "append"), key=str)
    files = (own.read_bytes() for own in run.lake.rglob("*") if own.suffix in (".json", ".html"))
    assert "gmail" not in str([*files, read(run.lake / "decisions")])
    assert not ann.cards(action="review")
    assert "Publish\n" in ann.get().text.replace("</", "\n")


def test_publishing_keeps_ids_and_sources_and_explains_each_change(lakes, source, ann):
    before = {row["_id"]: row["_source"] for row in read(ann.lake / "data")}
    ann.decide("drop", 3)
    ann.decide("relabel", 5, label="c")
    run = ann.publish()
    assert {row["_id"]: row["_source"] for row in run.data}.items() < before.items()
    assert run.removed == dict.fromkeys([3, 6], "dropped_in_review")
    assert run.found("edit") == [(5, "relabelled", None)]
    assert lakes.curate(source, "lake").summary["published"]


@pytest.mark.parametrize("seed", range(4))
def test_any_decisions_and_undos_end_alike_from_the_lake_and_from_the_source(lakes, seed):
    rng, rows = random.Random(seed), [{"text": f"row {n}", "label": 0} for n in range(3)]
    lake = lakes.dedup(source := lakes.file(rows), "lake").lake
    ann, done = Reviewer(lake), {}
    for step in range(14):
        row, action = (
            rng.randrange(3),
            rng.choice(["keep", "drop", "label", "text", "undo", "undo"]),
        )
        if action == "undo" and done:
            ann.post("undo", batch=(batch := rng.choice([*done])))
            del done[batch]
        elif action == "label":
            done[ann.decide("relabel", row + 1, label=str(step + 1))["batch"]] = (
                row,
                action,
                step + 1,
            )
        elif action == "text":
            done[ann.correct(row + 1, "text", f"text {step}")["batch"]] = (
                row,
                action,
                f"text {step}",
            )
        elif row:
            done[ann.decide("drop" if action == "drop" else "keep", row + 1)["batch"]] = (
                row,
                "fate",
                action,
            )
        if rng.random() < 0.3:
            ann.publish()
    for row, name, value in done.values():
        rows[row][name] = value
    expected = sorted((row for row in rows if row.pop("fate", "") != "drop"), key=str)
    assert records(ann.publish().lake) == expected
    assert records(lakes.dedup(source, "lake").lake) == expected


def test_agreeing_with_a_removal_leaves_the_kept_copy(ann):
    ann.decide("drop", 6)
    assert ann.publish().kept == [1, 3, 5]


def test_a_row_whose_content_changed_is_asked_about_again(lakes):
    def run(text):
        rows = [{"id": "x", "text": text}, {"id": "y", "text": "other"}]
        return lakes.curate(lakes.file(rows, "rows.jsonl"), "lake", id="id")

    ann = Reviewer(run("first").lake)
    ann.decide("drop", "x")
    assert run("first").kept == [2]
    seen, changed = ann.cards("row", id="x"), run("second")
    assert (changed.kept, changed.found("review")) == ([1, 2], [(1, "changed_since_review", None)])
    assert [*ann.cards(action="review")] == ["x"]
    assert "changed the rows" in ann.post("decide", action="keep", rows=seen)
    ann.decide("keep", "x")
    assert (ann.cards(action="review"), run("second").found("review")) == ({}, [])


def test_a_corrected_chat_is_written_back_in_its_own_layout(lakes):
    turns = [{"from": "human", "value": "2 + 2?"}, {"from": "gpt", "value": "5"}]
    rows = [{"conversations": turns}, {"instruction": "Add", "input": "1, 1", "output": "3"}]
    ann = Reviewer(lakes.curate(rows).lake)
    ann.correct(1, "conversations", "4", number=1)
    ann.correct(2, "input", "1, 2")
    turns[1]["value"], rows[1]["input"] = "4", "1, 2"
    assert ann.publish().records == rows


def test_the_gate_has_the_last_word(lakes):
    contract = odcs(field("name"), field("n", "integer", {"minimum": 0}))
    source = lakes.file("name,n\na,007\nb,-1\nc,two\nd,4\n", "rows.csv")
    ann = Reviewer(lakes.gate(source, contract, "lake", tolerance=0.5).lake)
    ann.decide("keep", 2)
    ann.correct(3, "n", "2")
    ann.decide("drop", 1)
    assert "is not one" in ann.correct(4, "n", "four")
    for run in (ann.publish(), lakes.gate(source, contract, "lake", tolerance=0.5)):
        assert [(row["name"], row["n"]) for row in run.data] == [("c", 2), ("d", 4)]


def test_a_failed_run_is_repeated_from_its_sources(lakes, monkeypatch):
    lakes.file('{"properties": {"n": {"minimum": 0}}}', "rules.json")
    monkeypatch.chdir(lakes.folder)
    lakesieve.gate(
        lakes.file([{"n": 1}, {"n": -1}]), "lake", contract="rules.json", engine="embedded"
    )
    monkeypatch.undo()
    ann = Reviewer(lakes.folder / "lake")
    assert "latest run failed" in ann.get().text
    ann.decide("keep", 2)
    assert "The gate failed" in ann.post("publish")
    ann.correct(2, "n", "2")
    assert ann.publish().records == [{"n": 1}, {"n": 2}]


def test_a_restored_leak_stays_and_an_unreadable_record_cannot_be_restored(lakes):
    test = lakes.file([chat(oracle.prose(3), "yes")])
    run = lakes.curate(lakes.file(test.read_text() + '{"text": "a"}\n{broken\n'), against=test)
    ann = Reviewer(run.lake)
    assert "cannot be restored" in ann.decide("keep", 3)
    ann.decide("keep", 1)
    assert ann.publish().kept == [1, 2]


def test_patterns_of_ones_own_have_to_be_given_again(lakes):
    config = lakes.file("redact: {patterns: {ticket: 'T-[0-9]+'}}", "config.yaml")
    lake = lakes.curate(documents("See T-1."), config=config).lake
    with pytest.raises(InputError, match="--config"):
        Reviewer(lake)
    (ann := Reviewer(lake, config=config)).correct(1, "text", "Read T-22.", note="not T-1")
    assert ann.publish(config=config, engine="embedded").records == documents("Read [TICKET_1].")
    assert read(lake / "decisions")[0]["note"] == "not [TICKET_1]"


def test_people_who_decide_at_once_lose_nothing(lakes):
    lake = lakes.dedup(documents(*(f"row {n}" for n in range(8)))).lake
    people = [Reviewer(lake, name) for name in ("Ann", "Bo", "陈", "Di")]
    seen = [people[0].cards("row", id=row["_id"]) for row in read(lake / "data")]

    def work(person):
        return [person.post("decide", action="keep", rows=rows)["rows"] for rows in seen]

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(work, people)] == [[1] * 8] * 4
    assert len({(row["reviewer"], row["_id"]) for row in read(lake / "decisions")}) == 32
    assert len(people[0].sheet("decisions.csv")) == 32
    assert DeltaTable(lake / "decisions").metadata().configuration["delta.appendOnly"] == "true"


@pytest.mark.spark
def test_both_engines_apply_decisions_alike(lakes, source, ann, spark):
    ann.decide("keep", 2, 4)
    ann.decide("drop", 3)
    ann.decide("relabel", 5, label="c")
    other = Reviewer(shutil.copytree(ann.lake, lakes.folder / "other"))
    ours, theirs = ann.publish(), other.publish(spark=spark)
    for table in ("data", "quarantine", "findings"):
        assert comparable(theirs.table(table)) == comparable(ours.table(table))


def test_a_drop_takes_only_true_copies_and_its_undo_brings_a_near_one_back_out(lakes):
    rows = [chat("What time is it?", "Noon.", tools=[{"name": name}]) for name in ("a", "b", "a")]
    ann = Reviewer(
        lakes.dedup([*rows, *documents(oracle.prose(1), oracle.prose(1) + " more")]).lake
    )
    ann.decide("drop", 1, 4)
    assert ann.publish().kept == [2, 5]
    ann.post("undo")
    assert {1, 2} < {*ann.publish().kept}


def test_the_copy_of_a_rewritten_row_takes_its_place(lakes):
    ann = Reviewer(lakes.dedup(documents("same", "Same", "same")).lake)
    assert "Change that one instead" in ann.correct(3, "text", "other")
    ann.correct(2, "text", "new")
    assert ann.publish().records == documents("same", "new")


def test_a_correction_is_redacted_as_a_run_would(lakes):
    ann = Reviewer(lakes.curate([{"text": "Call me.", "phone": "none"}]).lake)
    ann.correct(1, "phone", "2125557788")
    assert ann.publish().records == [{"text": "Call me.", "phone": "[PHONE_1]"}]
    assert "2125557788" not in str(read(ann.lake / "decisions"))


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_correction_gives_way_to_a_newer_value_in_the_source(lakes, is_undone):
    def run(url):
        return lakes.dedup(
            lakes.file([{"k": "x", "text": "a", "url": url}], "a.jsonl"), "lake", id="k"
        )

    (ann := Reviewer(run("old").lake)).correct("x", "url", "typed")
    assert not is_undone or ann.post("undo")["rows"] == 1
    assert run("old").data[0]["url"] == ("old" if is_undone else "typed")
    assert ((newer := run("newer")).data[0]["url"], len(newer.found("review"))) == (
        "newer",
        not is_undone,
    )


def test_appends_and_publishing_leave_rows_that_no_one_has_touched(lakes):
    rows = [{"k": n, "text": oracle.prose(n)} for n in range(4)]
    ann = Reviewer(lakes.curate(rows[:3], "lake", id="k").lake)
    ann.decide("drop", "0")
    ann.correct("1", "text", "Mended.")
    with pytest.raises(InputError, match="--id"):
        lakes.curate(rows, "lake", append=True)
    assert len(read(ann.lake / "data")) == 3
    run = lakes.curate(rows, "lake", id="k", append=True, against=lakes.file(rows[2:3]))
    assert sorted(row.text for row in run.result.data.collect()) == sorted(
        ["Mended.", rows[2]["text"], rows[3]["text"]]
    )


def test_leaving_a_row_out_clears_a_gate_and_an_audits_decision_holds(lakes):
    source = lakes.file(
        [{"k": "a", "text": "x", "n": 1}, {"k": "b", "text": oracle.prose(1), "n": "x"}]
    )
    ann = Reviewer(lakes.gate(source, odcs(field("n", "integer"))).lake)
    ann.decide("drop", 2)
    assert ann.publish().kept == [1]
    Reviewer(lakes.leakage(source, documents(oracle.prose(1)), "audit", id="k").lake).decide(
        "drop", "b"
    )
    assert lakes.curate(source, "audit", id="k").kept == [1]
