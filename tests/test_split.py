import random
from collections import Counter

import oracle
import pytest
from lakes import chat, cli, documents, number
from lakesieve import InputError
from test_leakage import TEMPLATE, question


def rows_of(count, start=0, **columns):
    return [
        {"text": question(n), **{name: value(n) for name, value in columns.items()}}
        for n in range(start, start + count)
    ]


def sides(run, key="text"):
    return {row[key]: row["split"] for row in run.data}


def crossing(run, key):
    return [
        k
        for k, n in Counter(k for k, _ in {(r[key], r["split"]) for r in run.data}).items()
        if n > 1
    ]


def test_sizes_are_exact_and_do_not_depend_on_order(lakes):
    rows = rows_of(500)
    run = lakes.split(rows, validation=0.2)
    assert Counter(sides(run).values()) == {"train": 350, "validation": 100, "test": 50}
    assert (run.summary["verdict"], run.metrics("split")["test_share"]) == ("pass", 0.1)
    assert run.records == rows
    assert sides(lakes.split(rows[::-1], validation=0.2)) == sides(run)
    assert sides(lakes.split(rows, validation=0.2, seed=1)) != sides(run)


@pytest.mark.parametrize("seed", range(3))
def test_no_copy_or_group_crosses(lakes, seed):
    rng, texts = random.Random(seed), oracle.families(seed=seed, count=400)
    rows = [
        {"text": text, "user": rng.randrange(3000), "doc": rng.choice([None, "", n // 2])}
        for n, text in enumerate(texts)
    ]
    run = lakes.split(rows, group=["user", "doc"], test=0.3)
    assert not crossing(run, "user")
    assert set(crossing(run, "doc")) <= {None, ""}
    held = [row["split"] for row in run.data]
    similar = [held[one] == held[other] for one, other in oracle.similar_pairs(texts, 0.8)]
    assert len(similar) > 100
    assert all(similar)
    assert run.metrics("split")["test_share"] == pytest.approx(0.3, abs=0.01)


def test_prompts_hold_chats_together_but_a_template_does_not(lakes):
    rows = []
    for n in range(60):
        asked = TEMPLATE + question(n, 14)
        later = chat(asked, "Yes.", n=n)
        later["messages"] += chat("And then?", question(500 + n))["messages"]
        rows += [chat(asked, question(100 + n), n=n), chat(f"{asked} Please", "No.", n=n), later]
    run = lakes.split(rows, test=0.5)
    assert (crossing(run, "n"), run.metrics("split")["test_rows"]) == ([], 90)


def test_many_answers_to_variants_of_a_question_stay_together(lakes):
    rows = []
    for n in range(40):
        rows += [chat(f"{question(n)} {k % 12}", question(100 * n + k, 9), n=n) for k in range(24)]
        for k in range(2):
            turns = chat("Hi", "Hello")["messages"] + chat(question(-n - 1), str(k))["messages"]
            rows.append(
                {"messages": turns + chat(question(50 + k + 2 * n), "So.")["messages"], "n": -n - 1}
            )
    assert not crossing(lakes.split(rows, test=0.3), "n")


def test_each_member_of_a_list_is_a_group(lakes):
    run = lakes.split(
        rows_of(200, users=lambda n: [f"u{n % 20}", n], n=lambda n: n % 20), group="users"
    )
    assert (crossing(run, "n"), run.metrics("split")["test_rows"]) == ([], 20)


def test_an_append_keeps_the_shares(lakes):
    lakes.split(rows_of(100), "lake", test=0.2, validation=0.3)
    run = lakes.split(rows_of(100, 100), "lake", append=True)
    assert Counter(sides(run).values()) == {"train": 100, "validation": 60, "test": 40}


def test_labels_get_their_shares(lakes):
    run = lakes.split(rows_of(1000, label=lambda n: max(n % 50 - 46, 0)), test=0.2)
    assert Counter(row["label"] for row in run.data if row["split"] == "test") == {
        0: 188,
        1: 4,
        2: 4,
        3: 4,
    }


def test_a_giant_group_is_named(lakes):
    run = lakes.split(rows_of(100, user=lambda n: max(n, 95)), group="user", test=0.2)
    assert run.summary["messages"] == [
        "test has 4.0% of the rows, not 20.0%; one group of 96 rows (96%) has to stay together"
    ]


def test_a_flood_of_near_copies_is_one_group(lakes):
    text = oracle.prose(1, 100)
    run = lakes.split(documents(*(f"{text} {n}" for n in range(30_000)), "other"))
    assert run.metrics("split")["largest_group"] == 30_000
    assert "not_fully_compared" not in run.metrics("split")


def test_a_cut_by_time_keeps_later_rows_out_of_training(lakes):
    rows = rows_of(100, at=lambda n: 1_700_000_000 + n - 10**9 * (n == 1), user=lambda n: n % 99)
    run = lakes.split([*rows, {"text": "timeless"}], "lake", time="at", group="user")
    assert [number(row) for row in run.data if row["split"] == "test"] == [1, *range(92, 101)]
    assert run.removed == {101: "no_time"}
    batch = [("early", 5, 200), ("late", 500, 201), ("late for its user", 500, 50)]
    more = [{"text": text, "at": 1_700_000_000 + at, "user": user} for text, at, user in batch]
    run = lakes.split(more, "lake", time="at", group="user", append=True)
    assert (sides(run)["early"], sides(run)["late"], run.removed) == (
        "train",
        "test",
        {3: "joins_sides"},
    )
    fixed = lakes.split(rows, time="at", cutoff="2023-11-14T22:14:09Z")
    assert (fixed.metrics("split")["test_rows"], fixed.summary["verdict"]) == (50, "pass")


def test_sides_stay_on_append_and_a_bridge_is_quarantined(lakes):
    first = lakes.split(rows_of(200, user=str, key=str), "lake", group="user", id="key")
    train, test = (next(r for r in first.data if r["split"] == side) for side in ("train", "test"))
    batch = [
        {"text": f"{test['text']} again", "user": "new"},
        {"text": "by the same new user", "user": "new"},
        {"text": train["text"], "user": "new"},
        {"text": f"{test['text']} too", "user": train["user"]},
        {"text": "by a known user", "user": train["user"]},
    ]
    batch = [row | {"key": f"b{n}"} for n, row in enumerate(batch)] + rows_of(297, 200, key=str)
    run = lakes.split(source := lakes.file(batch), "lake", group="user", id="key", append=True)
    after = sides(run, "_id")
    assert sides(first, "_id").items() <= after.items()
    assert [after.get(f"b{n}") for n in range(5)] == ["test", "test", None, None, "train"]
    assert run.removed == {3: "joins_sides", 4: "joins_sides"}
    assert (run.metrics("split")["test_rows"], len(after)) == (50, 500)
    again = lakes.split(source, "lake", group="user", id="key", append=True)
    assert (again.summary["rows"]["kept"], sides(again, "_id")) == (0, after)


def test_appends_that_could_leak_are_refused(lakes):
    lakes.split(rows_of(20, user=str), "lake", group="user")
    with pytest.raises(InputError, match="sketched with group user, not unset"):
        lakes.split(rows_of(5, 20), "lake", append=True)
    with pytest.raises(InputError, match="written with `split`"):
        lakes.dedup(rows_of(5, 20), "lake", append=True)


def test_a_column_named_split(lakes):
    rows = rows_of(20, Split=lambda _: "theirs")
    with pytest.raises(InputError, match="--column"):
        lakes.split(rows)
    run = lakes.split(rows, column="side")
    again = lakes.split(run.lake, column="side", test=0.5)
    assert Counter((row["Split"], row["side"]) for row in again.data)["theirs", "test"] == 10


def test_the_command_shows_the_sizes(lakes):
    done = cli("split", lakes.file(rows_of(40)), "--out", lakes.folder / "lake", "--test", "0.25")
    assert (done.returncode, done.stderr) == (0, "")
    assert "sides train 30 test 10" in " ".join(done.stdout.split())
