import json
import random
from functools import reduce

import numpy as np
import oracle
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from lakes import SHARED, chat, cli, documents, odcs, read
from lakesieve import InputError
from lakesieve.checks.drift import Drift
from lakesieve.profiles import measuring, profile, statistics
from lakesieve.profiles.histograms import Histogram
from lakesieve.profiles.stage import Profiles
from lakesieve.records.options import Reading
from lakesieve.records.readers import table_form
from lakesieve.stages.rows import Rows
from scipy import spatial, stats
from test_gate import metric, parquet
from test_leakage import chinese

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "far from zero": lambda rng, n: rng.normal(1.7e9, 1, n),
    "long tail": lambda rng, n: rng.lognormal(0, 2, n),
    "counts": lambda rng, n: rng.poisson(3, n).astype(float),
}


def profiled(rows):
    """As a task would, but with no engine, for trials by the hundred."""
    options, table = (
        Reading().unconverted(),
        rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows),
    )
    (batch,) = table.combine_chunks().to_batches()
    batch = batch.append_column(
        "_shape", pa.repeat(table_form(batch.schema, "", options).shape, len(batch))
    )
    text = profile.Rows(text=measuring.text_described(Rows(batch, options), 1))
    return {
        profile.WHOLE: measuring.columns_described(batch, np.arange(len(batch)), options) + text
    }


def alarms(baseline, source):
    found = Profiles(profiled(source), None, profiled(baseline), frozenset())
    return Drift().compared(found, "fail").status != "pass"


def features(run):
    return run.summary["checks"]["drift"]["details"]["features"]


def drifted(run):
    return sorted(name for name, own in features(run).items() if own["drifted"])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "error"), [(2000, 1e-5), (300_000, 0.01)])
def test_numbers_agree_with_scipy(shape, rows, error):
    rng = np.random.default_rng(0)
    old, new = SHAPES[shape](rng, rows), SHAPES[shape](rng, rows)
    new += old.std() * 0.3
    sides = [reduce(Histogram.__add__, map(Histogram.of, np.split(own, 10))) for own in (old, new)]
    found = statistics.of_numbers(*sides, (rows, rows)).figures
    assert found["wasserstein"] == pytest.approx(
        stats.wasserstein_distance(old, new) / old.std(), rel=error
    )
    assert found["ks"] == pytest.approx(stats.ks_2samp(old, new).statistic, abs=error / 5)
    if shape == "normal":
        edges = np.quantile(old, np.arange(1, 10) / 10, method="inverted_cdf")
        before, after = (np.bincount(np.searchsorted(edges, own)) / rows for own in (old, new))
        assert found["psi"] == pytest.approx(
            (after - before) @ np.log(after / before), rel=3 * error
        )


def test_categories_agree_with_scipy():
    old, new = {"a": 500, "b": 300, "c": 40}, {"a": 200, "b": 300, "d": 50}
    table = [[own.get(name, 0) for name in "abcd"] for own in (old, new)]
    found, theirs = statistics.of_categories(old, new, (840, 550)), stats.chi2_contingency(table)
    assert found.figures["jensen_shannon"] == pytest.approx(
        spatial.distance.jensenshannon(*table, base=2)
    )
    assert (found.figures["chi_square"], found.p_value) == pytest.approx(theirs[:2])
    assert (found.figures["new"], found.figures["vanished"]) == (["d"], ["c"])


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=4), st.integers(0, 9))
def test_profiles_merge_to_that_of_all_the_rows(sizes, seed):
    rng = np.random.default_rng(seed)
    parts = [
        pa.table({"x": rng.normal(size=n + 1), "c": rng.integers(n + 1, size=n + 1).astype(str)})
        for n in sizes
    ]
    merged = reduce(profile.added, (profile.loads(profile.dumps(profiled(own))) for own in parts))
    assert merged == profiled(pa.concat_tables(parts))


def mixed_table(rng, rows, shift=0):
    columns = {f"{name} {n}": draw(rng, rows) for name, draw in SHAPES.items() for n in range(4)}
    columns["normal 0"] += shift
    columns |= {
        f"class {n}": np.char.add("c", rng.zipf(n + 1.5, rows).clip(0, 50).astype(str))
        for n in range(3)
    }
    return pa.table(columns | {"gaps": pa.array(rng.random(rows), mask=rng.random(rows) < 0.02)})


def test_at_200_rows_chance_seldom_alarms_and_half_a_sigma_is_caught():
    rng = np.random.default_rng(1)
    by_chance, caught = (
        np.mean([alarms(mixed_table(rng, 200), mixed_table(rng, 200, shift)) for _ in range(300)])
        for shift in (0, 0.5)
    )
    print(f"20 columns: {by_chance:.1%} by chance, {caught:.1%} caught")
    assert (by_chance < 0.05, caught >= 0.95) == (True, True)


def test_at_a_million_rows_a_trifle_does_not_alarm():
    rng = np.random.default_rng(2)
    assert not alarms(*(pa.table({"x": rng.normal(shift, 1, 1_000_000)}) for shift in (0, 0.02)))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_text_at_200_rows():
    rng, names = random.Random(0), ("alpaca_en_demo", "alpaca_zh_demo", "code_alpaca_2k")
    english, *others = (json.loads((SHARED / f"sft/{name}.json").read_bytes()) for name in names)
    halves = [rng.sample(own, 400) for own in (english, *others) for _ in range(30)]
    by_chance = np.mean([alarms(own[:200], own[200:]) for own in halves])
    caught = np.mean(
        [alarms(rng.sample(english, 200), rng.sample(own, 200)) for own in others * 15]
    )
    print(f"text: {by_chance:.1%} by chance, {caught:.1%} caught")
    assert (by_chance < 0.05, caught >= 0.95) == (True, True)


def test_text_drift_names_the_terms_that_moved(lakes):
    english = [
        chat(f"Why is the sky blue on day {n}?", "Because air scatters the light.")
        for n in range(100)
    ]
    run = lakes.drift(
        [{"instruction": "天空" + chinese(n, 30), "output": "因为光的散射。"} for n in range(100)],
        english,
    )
    assert (run.summary["verdict"], drifted(run)) == (
        "fail",
        ["text.answer_length", "text.language", "text.length", "text.vocabulary"],
    )
    assert features(run)["text.vocabulary"]["moved"]["air"] == [1, 0]
    assert not (run.lake / "data").exists()


def test_odd_columns_give_a_defined_answer(lakes):
    def table(start, constant):
        return parquet(
            lakes,
            constant=[constant] * 3000,
            nulls=pa.nulls(3000, pa.float64()),
            nan=[float("nan"), float("inf"), 1e308] * 1000,
            blank=[""] * 3000,
            token=[oracle.prose(n, 1) for n in range(start, start + 3000)],
            user_id=range(start, start + 3000),
            nested=[[1]] * 3000,
        )

    assert lakes.drift(table(3000, 5), table(0, 5)).summary["messages"] == []
    run = lakes.drift(table(3000, 6), table(0, 5))
    assert drifted(run) == ["constant"]
    json.dumps(run.summary, allow_nan=False)
    assert lakes.drift(lakes.file("", "none.csv"), table(0, 5)).summary["verdict"] == "fail"
    with pytest.raises(InputError, match="has no rows"):
        lakes.drift(table(0, 5), lakes.file("", "none.csv"))


def test_a_csv_file_is_like_a_table_of_its_rows_and_schema_changes_are_named(lakes):
    table = parquet(lakes, x=[n / 4 for n in range(100)], ok=[True, False] * 50, gap=[1, None] * 50)
    lines = "".join(f"{n / 4};{n % 2 == 0};{'' if n % 2 else 1}\n" for n in range(100))
    assert (
        lakes.drift(lakes.file(f"X;OK;Gap\n{lines}", "rows.csv"), table).summary["verdict"]
        == "pass"
    )
    run = lakes.drift([{"x": "far", "gap": None, "more": 1}] * 100, table)
    assert run.summary["messages"][0].split("; ") == [
        "gap.nulls drifted (change 0.5, limit 0.1)",
        "column ok is gone",
        "column x changed from number to text",
        "column more is new",
    ]


def test_gaps_stray_words_and_names_hide_no_shift(lakes):
    def table(shift):
        rows = (
            f"{'NA' if n % 4 else n + shift},{'?' if n % 9 == 0 else n + shift},{n % 3 + shift}\n"
            for n in range(400)
        )
        return lakes.file("gaps,mass_index,label_id\n" + "".join(rows), f"{shift}.csv")

    assert drifted(lakes.drift(table(400), table(0))) == ["gaps", "label_id", "mass_index"]
    narrow = parquet(lakes, x=pa.array([0.1] * 99, pa.float32()))
    assert not drifted(lakes.drift(lakes.file("x\n" + "0.1\n" * 99, "x.csv"), narrow))


def test_a_lake_with_no_profile_gets_one_on_the_next_append(lakes):
    lakes.dedup(documents(*map(oracle.prose, range(50))), "lake", drift={"enabled": False})
    run = lakes.dedup(documents(*(chinese(n, 50) for n in range(50))), "lake", append=True)
    assert "text.length" in drifted(run)


def test_slices_limits_and_ignoring(lakes):
    old, new = ([{"side": "ab"[n % 2], "x": (n + flip) % 2} for n in range(200)] for flip in (0, 1))
    assert lakes.drift(new, old).summary["verdict"] == "pass"
    assert drifted(lakes.drift(new, old, slice="side")) == ["x where side=a", "x where side=b"]
    for settings in ({"ignore": "X"}, {"limits": {"x": 2}}):
        assert not drifted(lakes.drift(new, old, drift={"slices": "side", **settings}))


def test_an_earlier_version_and_a_stored_profile_that_outlives_it(lakes):
    low, high = ([{"x": n + shift} for n in range(300)] for shift in (0, 200))
    for rows in (low, high):
        write_deltalake(
            table := lakes.folder / "table", pa.Table.from_pylist(rows), mode="overwrite"
        )
    assert drifted(lakes.drift(table, f"{table}@v0")) == ["x"]
    first = lakes.gate(low, {}, "lake")
    lakes.gate(high, {}, "lake", replace=True)
    DeltaTable(first.lake / "data").vacuum(0, dry_run=False, enforce_retention_duration=False)
    stored = first.lake / "runs" / first.summary["run_id"]
    assert [drifted(lakes.drift(rows, stored)) for rows in (low, high)] == [[], ["x"]]


def test_an_append_is_compared_with_all_that_the_lake_held(lakes):
    rng = random.Random(0)
    batches = [[{"n": n, "x": rng.gauss(mean)} for n in range(300)] for mean in (0, 0, 1)]
    runs = [lakes.gate(rows, odcs(), "lake", append=True) for rows in batches]
    assert [(run.summary["verdict"], run.summary["published"]) for run in runs] == [
        ("pass", True),
        ("pass", True),
        ("warn", True),
    ]
    whole = profile.loads(runs[-1].table("profiles")[0]["profile"])
    assert whole == profiled([row for rows in batches for row in rows])
    strict = odcs(quality=[metric("drift.drifted", mustBe=0)])
    assert not lakes.gate(
        [{"n": n, "x": 9} for n in range(300)], strict, "lake", append=True
    ).summary["published"]


def test_in_a_redacted_lake_no_value_is_quoted(lakes):
    rows = [{"text": oracle.prose(n), "owner": "ann@corp.org"} for n in range(50)]
    lake = lakes.curate(rows, "lake").lake
    run = lakes.drift([row | {"owner": "bob@corp.org"} for row in rows], lake, "lake")
    assert "corp.org" not in repr([run.summary, read(lake / "profiles")])
    assert lakes.drift(rows, lake).summary["verdict"] == "pass"
    (raw,) = lakes.dedup(rows).lake.glob("runs/*")
    with pytest.raises(InputError, match="not redacted as this lake is"):
        lakes.drift(rows, raw, "lake")


def test_the_command_fails_and_says_what_moved(lakes):
    old, new = (lakes.file([{"colour": name}] * 50) for name in ("red", "blue"))
    done = cli("drift", new, "--baseline", old, "--out", lakes.folder / "lake")
    assert (done.returncode, done.stderr) == (
        1,
        "failed: colour drifted (jensen-shannon 1, limit 0.1; new: blue)\n",
    )


@pytest.mark.spark
def test_both_engines_see_the_same_drift(lakes, spark):
    old, new = (
        lakes.file([{"text": oracle.prose(n, 9 + shift), "x": n * shift} for n in range(5000)])
        for shift in (1, 2)
    )
    ours, theirs = (lakes.drift(new, old, **own) for own in ({}, {"spark": spark}))
    assert (features(theirs), drifted(ours)) == (features(ours), ["text.length", "x"])
