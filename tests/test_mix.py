import math
import random
import statistics
from collections import Counter

import pytest
from exports import exported, manifest_of, records_in
from hypothesis import given
from hypothesis import strategies as st
from lakes import chat, cli, read
from lakesieve import InputError
from lakesieve.mixing.targets import Part, amounts_of, shares_of


def rows(name, count, words=3, **columns):
    return [
        {"text": " ".join(f"{name}{n}w{at}" for at in range(words)), "of": name}
        | {key: value(n) for key, value in columns.items()}
        for n in range(count)
    ]


def mixed(lakes, *sources, **options):
    run = lakes.run(
        "mix", [lakes.file(own) if isinstance(own, list) else own for own in sources], **options
    )
    counts = run.summary["rows"]
    assert counts["input"] + counts["generated"] == sum(
        counts[key] for key in ("kept", "quarantined", "not_sampled")
    )
    assert len({row["_id"] for row in run.data}) == counts["kept"]
    return run


def counted(run, column="of"):
    return Counter(row[column] for row in run.data)


def test_shares_by_rows_are_exact_and_the_small_source_is_named(lakes):
    sources = [lakes.file(rows("en", 500)), lakes.file(rows("zh", 60), "zh.jsonl")]
    run = mixed(lakes, *sources, share=[0.7, 0.3])
    assert counted(run) == {"en": 140, "zh": 60}
    assert "zh.jsonl is too small" in run.summary["messages"][0]
    assert counted(mixed(lakes, *sources, share=["70%", "30%"], size=100)) == {"en": 70, "zh": 30}
    done = cli("mix", *sources, "--out", lakes.folder / "x", "--share=1", "--share=1", "--size=400")
    assert (done.returncode, "--size 120 at most, or --repeat 4" in done.stderr) == (2, True)


def test_rows_repeat_only_when_asked_and_then_evenly(lakes):
    run = mixed(lakes, rows("en", 500), rows("zh", 60), share=[1, 1], size=400, repeat=4)
    times = Counter(row["text"] for row in run.data if row["of"] == "zh")
    assert (counted(run), {*times.values()}) == ({"en": 200, "zh": 200}, {3, 4})
    assert run.summary["rows"]["generated"] == 140


def test_shares_by_tokens(lakes):
    run = mixed(lakes, rows("long", 300, 30), rows("short", 300, 3), share=[1, 1], by="tokens")
    assert counted(run) == {"long": 30, "short": 300}


def test_the_draw_depends_on_the_seed_and_not_on_the_order(lakes):
    def drawn(records, **options):
        return {row["text"] for row in mixed(lakes, records, size=50, **options).data}

    own = rows("a", 200)
    assert drawn(own) == drawn(own[::-1]) != drawn(own, seed=1)


def test_duplicates_across_sources_go_first_and_name_a_kept_row(lakes):
    first = rows("a", 100)
    run = mixed(lakes, first, first + rows("b", 40), share=[1, 1])
    assert (counted(run), len(run.removed)) == ({"a": 40, "b": 40}, 40)
    assert {own["related_id"] for own in run.table("findings")} <= {own["_id"] for own in run.data}
    with pytest.raises(InputError, match="has no rows left"):
        mixed(lakes, first, first, share=[1, 1])


def test_rebalancing_within_each_source(lakes):
    sources = [rows(name, 200, topic=lambda n: "rare" if n < 20 else "usual") for name in "ab"]
    assert counted(mixed(lakes, *sources, rebalance="topic"), "topic") == {"rare": 40, "usual": 40}
    options = {"share": [2, 1], "rebalance": "Topic", "mix": {"targets": {"rare": 1, "usual": 3}}}
    run = mixed(lakes, *sources, **options)
    assert (counted(run), counted(run, "topic")) == ({"a": 80, "b": 40}, {"rare": 30, "usual": 90})


def test_held_out_rows_pass_through_whole(lakes):
    split = lakes.split(rows("a", 100), test=0.2, column="side").lake
    run = mixed(lakes, split, rows("b", 10), share=[1, 1])
    assert counted(run, "side") == {"test": 20, "train": 10, None: 10}
    assert manifest_of(exported(lakes, run.lake))["splits"] == {"train": 20, "test": 20}


def test_a_redacted_source_has_the_others_redacted(lakes):
    lake = lakes.curate([chat("Hi?", "Hello.")]).lake
    run = mixed(lakes, lake, [chat("Mail?", "Write to ann.lee@gmail.com today.")])
    assert "ann.lee" not in str(run.data)


REWARDS = [random.Random(n).gauss(2, 3) for n in range(200)]
LOW, HIGH = min(REWARDS), max(REWARDS)
MEAN, DEVIATION = statistics.fmean(REWARDS), statistics.pstdev(REWARDS)
REWARDED = rows("a", 200, reward=REWARDS.__getitem__)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"alpha": 2}, lambda r: math.exp(2 * (r - LOW) / (HIGH - LOW))),
        ({"alpha": 2, "rounds": 3}, lambda r: math.exp(6 * (r - LOW) / (HIGH - LOW))),
        ({"weighting": "linear", "alpha": 4}, lambda r: 1 + 4 * (r - LOW) / (HIGH - LOW)),
        ({"mix": {"normalise": "zscore"}}, lambda r: math.exp((r - MEAN) / DEVIATION)),
    ],
)
def test_weights_follow_their_formula(lakes, options, formula):
    run, raw = mixed(lakes, REWARDED, reward="reward", **options), [*map(formula, REWARDS)]
    expected = [own / statistics.fmean(raw) for own in raw]
    assert [row["sample_weight"] for row in run.data] == pytest.approx(expected, rel=1e-6)
    effective = sum(raw) ** 2 / sum(own**2 for own in raw)
    assert run.metrics("mix")["effective_sample_size"] == pytest.approx(effective, rel=1e-6)


def test_a_later_round_multiplies_the_weights_and_an_export_carries_them(lakes):
    first = mixed(lakes, REWARDED, reward="reward")
    second = lakes.run("mix", first.lake, first.lake, reward="reward", replace=True)
    twice = {
        r["text"]: r["sample_weight"]
        for r in mixed(lakes, REWARDED, reward="reward", rounds=2).data
    }
    records = records_in(folder := exported(lakes, second.lake))
    assert {own["text"]: own["sample_weight"] for own in records} == pytest.approx(twice)
    assert [own["text"] for own in records] != [own["text"] for own in REWARDED]
    assert [own["share"] for own in manifest_of(folder)["mix"]["parts"].values()] == [1]


def test_top_k_and_resampling(lakes):
    best = mixed(lakes, REWARDED, reward="reward", top=10)
    assert sorted(row["reward"] for row in best.data) == sorted(REWARDS)[-10:]
    run = mixed(lakes, REWARDED, reward="reward", alpha=5, resample=True)
    raw, times = [math.exp(5 * (r - LOW) / (HIGH - LOW)) for r in REWARDS], counted(run, "reward")
    assert all(abs(times[r] - 200 * w / sum(raw)) < 1 for r, w in zip(REWARDS, raw, strict=True))
    assert run.metrics("mix")["effective_sample_size"] == 200**2 / sum(
        n * n for n in times.values()
    )


def test_odd_rewards(lakes):
    same = mixed(lakes, lakes.file("text,reward\na,1\nb,1\nc,\nd,NaN\n", "r.csv"), reward="reward")
    assert [row["sample_weight"] for row in same.data] == [1, 1]
    assert {row["reason"] for row in read(same.lake / "quarantine")} == {"no_reward"}
    with pytest.raises(InputError, match="holds 'good', not a number"):
        mixed(lakes, [{"text": "a", "reward": "good"}], reward="reward")


@given(
    st.lists(st.tuples(st.integers(1, 999), st.integers(1, 9)), min_size=1, max_size=5),
    st.integers(1, 3),
)
def test_amounts_keep_the_shares_and_the_limit_on_repeats(sources, repeat):
    held = {Part(n, ""): size for n, (size, _) in enumerate(sources)}
    shares = shares_of(held, [share for _, share in sources], None)
    amounts, _ = amounts_of(held, shares, None, repeat, dict.fromkeys(held, ""), "rows")
    for part, amount in amounts.items():
        assert amount <= repeat * held[part]
        assert abs(amount - shares[part] * sum(amounts.values())) < 2


def test_of_two_copies_the_one_for_testing_or_with_the_better_reward_stays(lakes):
    train, test = rows("a", 5, split=lambda _: "train"), rows("a", 2, split=lambda _: "test")
    assert counted(mixed(lakes, train, test), "split") == {"train": 3, "test": 2}
    copies = [{"text": "the same", "score": own} for own in (None, 1, 9)]
    assert [own["score"] for own in mixed(lakes, copies, reward="score").data] == [9]
