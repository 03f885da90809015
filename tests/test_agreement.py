import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lakes import SHARED, cli
from lakesieve import InputError
from lakesieve.votes import coefficients
from lakesieve.votes.ballots import Ballots
from scipy.stats import beta
from test_report import report_of, texts

# Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011): four observers, twelve units.
PUBLISHED = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
NAMES = {"item": "item", "annotator": "who", "label": "label"}
VOTES = st.dictionaries(
    st.tuples(st.integers(0, 6), st.integers(0, 3)), st.sampled_from([1, 2, 5]), min_size=1
)


def agreement(lakes, rows, **options):
    if isinstance(rows, list):
        rows = [
            row if isinstance(row, dict) else dict(zip(NAMES.values(), row, strict=True))
            for row in rows
        ]
    return lakes.run("agreement", rows, **NAMES | options)


def ballots(votes):
    items, people, labels = (
        [*map(str, own)] for own in zip(*((*k, v) for k, v in votes.items()), strict=True)
    )
    kinds = {"_gold": pa.string(), "_voted_at": pa.int64(), "_seconds": pa.float64()}
    absent = {name: pa.nulls(len(items), kind) for name, kind in kinds.items()}
    return Ballots.of(
        pa.table(
            {"_item": items, "_annotator": people, "_vote": labels, "_place": range(len(items))}
            | absent
        )
    )


def crowd(abilities, items=400, each=5, classes=3, seed=1):
    rng, truths = random.Random(seed), [n % classes for n in range(items)]

    def vote(true, p):
        return true if rng.random() < p else (true + rng.randrange(1, classes)) % classes

    people = [*enumerate(abilities)]
    return [
        (n, f"p{who}", vote(true, p))
        for n, true in enumerate(truths)
        for who, p in rng.sample(people, each)
    ]


@pytest.mark.parametrize(
    ("level", "alpha"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_krippendorffs_own_example(lakes, level, alpha):
    rows = [(n, who, v) for who, own in enumerate(PUBLISHED) for n, v in enumerate(own) if v != "."]
    assert agreement(lakes, rows, level=level).metrics("agreement")[
        "krippendorff_alpha"
    ] == pytest.approx(alpha, abs=5e-4)


@given(VOTES, st.sampled_from(["nominal", "ordinal", "interval"]))
def test_alpha_is_that_of_all_pairs(votes, level):
    units = [[v for (item, _), v in votes.items() if item == n] for n in range(7)]
    pooled = [value for unit in units if len(unit) > 1 for value in unit]

    def distance(a, b):
        between = sum(min(a, b) <= own <= max(a, b) for own in pooled)
        ordinal = between - (pooled.count(a) + pooled.count(b)) / 2
        return {"nominal": a != b, "interval": a - b, "ordinal": ordinal}[level] ** 2

    seen = sum(
        distance(*pair) / (len(unit) - 1) for unit in units for pair in permutations(unit, 2)
    )
    chance = sum(distance(*pair) / (len(pooled) - 1) for pair in permutations(pooled, 2))
    found = coefficients.krippendorff_alpha(own := ballots(votes), level, own.label_numbers())
    assert (found and found.value) == (pytest.approx(1 - seen / chance) if chance else None)


@given(VOTES)
def test_cohens_kappa_is_that_of_each_pairs_shared_items(votes):
    for row in coefficients.cohen_kappas(ballots(votes)).to_pylist():
        keys = [[(n, int(row[side])) for side in ("annotator", "other")] for n in range(7)]
        pairs = [(votes[a], votes[b]) for a, b in keys if a in votes and b in votes]
        seen, chance = (
            np.mean([a == b for a, b in pairs]),
            np.mean([a == b for a, _ in pairs for _, b in pairs]),
        )
        assert row["kappa"] == (
            pytest.approx((seen - chance) / (1 - chance)) if chance < 1 else None
        )


def test_intervals_hold_the_true_value_about_95_times_in_100():
    true, held = (0.8**2 + 2 * 0.1**2 - 1 / 3) / (2 / 3), Counter()
    for seed in range(200):
        own = ballots({(n, who): v for n, who, v in crowd([0.8] * 4, 90, 3, seed=seed)})
        found = (
            coefficients.fleiss_kappa(own),
            coefficients.krippendorff_alpha(own, "nominal", np.arange(3.0)),
        )
        held.update(at for at, (_, low, high) in enumerate(found) if low < true < high)
    assert 180 <= min(held.values()) <= max(held.values()) <= 198


def test_rte(lakes):
    if not (source := SHARED / "labels" / "rte_votes.csv").exists():
        pytest.skip("needs the shared data")
    run = agreement(lakes, source, annotator="annotator")
    found = run.metrics("agreement")
    assert (found["krippendorff_alpha"], found["fleiss_kappa"]) == pytest.approx(
        (0.241479, 0.241384), abs=1e-6
    )
    gold = {own[0]: own[3] for own in (line.split(",") for line in source.read_text().split()[1:])}
    print(
        "RTE consensus",
        right := np.mean([row["label"] == gold[row["item"]] for row in run.table("consensus")]),
    )
    assert (run.summary["verdict"], right >= 0.9275) == ("warn", True)


def test_consensus_abilities_and_the_work_list(lakes):
    abilities = [0.95, 0.9, 0.85, 0.6, 0.5, 0.45, 0.4, 0.15]
    run = agreement(lakes, votes := crowd(abilities), load=7)
    items = {int(row["item"]): row for row in run.table("consensus")}
    by_majority = [
        Counter(v for m, _, v in votes if m == n).most_common(1)[0][0] == n % 3 for n in items
    ]
    assert (
        np.mean([row["label"] == str(n % 3) for n, row in items.items()])
        > np.mean(by_majority) + 0.08
    )
    people = sorted(run.table("annotators"), key=lambda row: row["annotator"])
    assert [row["ability"] for row in people] == pytest.approx(abilities, abs=0.12)
    assert people[0]["low"] == pytest.approx(beta.ppf(0.025, people[0]["alpha"], people[0]["beta"]))
    work = sorted(run.result.table("assignments").collect(), key=lambda row: row["rank"])
    assert not {(int(row.item), row.annotator) for row in work} & {own[:2] for own in votes}
    assert max((loads := Counter(row.annotator for row in work)).values()) == loads["p0"] == 7
    assert "p7" not in loads
    assert work[0].confidence == min(row["confidence"] for row in items.values())
    page = report_of(run)
    assert (len(page.css(".matrix tr")), "Ability" in texts(page, "th")) == (9, True)


def test_entropy_repeats_speed_and_time(lakes):
    start = datetime(2024, 5, 1, tzinfo=UTC)
    calm = [(n, who, "a" if n % 2 else "b", 0) for n in range(6) for who in range(3)]
    divided = [("x", who, label, 40) for who, label in enumerate("a" * 10 + "b" * 9 + "c" * 6)]
    again = [(0, 0, "b", 1), (1, 0, "b", 1), (2, 1, None, 1)]
    rows = [
        {"item": item, "who": who, "label": label, "gold": "a" if item == 1 else None}
        | {"at": (start + timedelta(days=day, seconds=10 * at)).isoformat()}
        for at, (item, who, label, day) in enumerate(calm + divided + again)
    ]
    run = agreement(lakes, rows[::-1], time="at", window="month", gold="gold")
    items, check = (
        {row["item"]: row for row in run.table("consensus")},
        run.summary["checks"]["agreement"],
    )
    assert (round(items["x"]["entropy"], 3), items["x"]["drift"], items["0"]["drift"]) == (
        1.554,
        "severe",
        "stable",
    )
    assert [(own["start"], own["drift"]) for own in check["details"]["windows"]] == [
        ("2024-05", "stable"),
        ("2024-06", "severe"),
    ]
    assert "severe in the latest window" in check["message"]
    first = min(run.table("annotators"), key=lambda row: row["annotator"])
    assert (first["repeats"], first["self_agreement"], first["seconds"]) == (2, 0.5, 30)
    assert (len(first["history"]), first["history"][-1]) == (2, first["ability"])
    assert [row["reason"] for row in run.table("findings")] == ["incomplete_vote"]
    assert (check["metrics"]["consensus_share"], check["metrics"]["consensus_accuracy"]) == (
        pytest.approx(6 / 7),
        1,
    )


@pytest.mark.parametrize(
    ("rows", "verdict", "cause"),
    [
        ([(n, "a", n % 2) for n in range(5)], "warn", "only one annotator"),
        (
            [(n, who, "x") for n in range(3) for who in "ab"],
            "warn",
            "all the votes are for one label",
        ),
        ([(1, "a", "x"), (2, "b", "y")], "warn", "no item has two votes"),
        (
            [(n, who, n) for n in ("Yes", "yes") for who in "ab"],
            "warn",
            "'Yes' and 'yes' differ",
        ),
        ([(1, "a", None)], "fail", "no row has an item"),
        (
            [(n, who, who) for n in range(3) for who in "ab"],
            "fail",
            "0.0% of the items have a majority",
        ),
        ([(n, who, n) for n in range(3) for who in "ab"], "pass", ""),
    ],
)
def test_votes_that_say_little_give_a_defined_result(lakes, rows, verdict, cause):
    run = agreement(lakes, rows)
    assert (run.summary["verdict"], cause in " ".join(run.summary["messages"])) == (verdict, True)
    tables = [
        own for own in ("consensus", "annotators", "annotator_pairs") if (run.lake / own).exists()
    ]
    json.dumps([run.summary, *map(run.table, tables)], allow_nan=False)


def test_a_split_item_is_not_taken_for_settled(lakes):
    calm = [(n, who, "xy"[n % 2]) for n in range(30) for who in "abcd"]
    run = agreement(lakes, [*calm, *zip(["split"] * 3, "abc", "xyq", strict=True)])
    assert {row["item"]: row for row in run.table("consensus")}["split"]["confidence"] < 0.95
    assert [(row["item"], row["annotator"]) for row in run.table("assignments")] == [("split", "d")]
    first, second = agreement(lakes, crowd([0.8, 0.8], each=2, classes=20)).table("annotators")
    assert first["ability"] == second["ability"]


def test_close_scores_on_a_scale_agree(lakes):
    rng, spreads = random.Random(1), {"a": 1, "b": 1, "c": 1, "d": 8}
    rows = [
        (n, who, round(n + rng.gauss(0, s), 1)) for n in range(100) for who, s in spreads.items()
    ]
    run = agreement(lakes, rows, level="interval")
    abilities = {row["annotator"]: row["ability"] for row in run.table("annotators")}
    assert (run.summary["verdict"], min(abilities, key=abilities.get)) == ("pass", "d")
    assert all(abs(float(row["label"]) - int(row["item"])) < 3 for row in run.table("consensus"))


def test_votes_as_people_save_them(lakes):
    rows = crowd([0.9, 0.7, 0.6], 30, 3)
    text = "Votes, May\r\n\r\nItem;Who;Label\r\n" + "".join(
        f"{n}; {who} ;{v}.0\r\n;;\r\n" for n, who, v in rows
    )
    flags = ["--item=item", "--annotator=who", "--label=label", "--json"]
    done = cli(
        "agreement",
        lakes.file(text.encode("utf-16"), "votes.csv"),
        "--out",
        lakes.folder / "a",
        *flags,
    )
    assert (
        json.loads(done.stdout)["checks"]["agreement"]
        == agreement(lakes, rows).summary["checks"]["agreement"]
    )


def test_scales_and_what_is_refused(lakes):
    rows, names = crowd([0.9, 0.7, 0.6], 30, 3), ["low", "Mid", "high"]
    named = [(n, who, names[v]) for n, who, v in rows]
    runs = (
        agreement(lakes, named, level="ordinal", scale=["low", "mid", "high"]),
        agreement(lakes, rows, level="ordinal"),
    )
    assert len({round(run.metrics("agreement")["krippendorff_alpha"], 9) for run in runs}) == 1
    for own, options, cause in [
        (named, {"level": "ordinal"}, "--scale"),
        ([(1, "a", ["x", "y"])], {}, "multi-label"),
        (rows, {"annotator": "worker"}, "no column 'worker'"),
        ([(1, "a", "['x', 'y']")], {}, "multi-label"),
        ([{"item": 1, "who": "a", "label": "x", "g": "X"}], {"gold": "g"}, "spell them alike"),
        (
            [{"item": 1, "who": n, "label": n, "g": n} for n in "ab"],
            {"gold": "g"},
            "two different gold",
        ),
        (rows, {"item": None}, "give --item"),
    ]:
        with pytest.raises(InputError, match=cause):
            agreement(lakes, own, **options)
