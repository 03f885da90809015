import csv
import json
import random

import pytest
from lakes import SHARED, cli, read
from lakesieve import InputError
from lakesieve.labelling import suspects
from reviewing import Reviewer
from test_report import report_of, texts


def topics(size, classes, noise, chinese=False, seed=1):
    """Rows of words that lean to their class, and the ids of those with another class's label."""
    rng = random.Random(seed)

    def word(n):
        return chr(0x4E00 + n) if chinese else "".join(random.Random(n).choices("abcdefghikl", k=6))

    rows, wrong = [], {}
    for at in range(size):
        true = label = at % classes
        words = [
            word(rng.randrange(30) + 30 * (true + 1) if rng.random() < 0.6 else rng.randrange(30))
            for _ in range(12)
        ]
        if rng.random() < noise:
            label, wrong[str(at)] = (true + rng.randrange(1, classes)) % classes, f"c{true}"
        rows.append({"id": at, "text": ("" if chinese else " ").join(words), "label": f"c{label}"})
    return rows, wrong


def errors(run):
    found = (row for row in run.table("findings") if row["reason"] == "label_error")
    return {row["_id"]: row["detail"].removeprefix("Suggested label: ") for row in found}


def f1(found, wrong):
    return 2 * len({*found} & {*wrong}) / (len(found) + len(wrong))


def labels(lakes, rows, **options):
    return lakes.run("labels", rows, **{"label": "label", "id": "id"} | options)


@pytest.mark.parametrize(("classes", "chinese"), [(2, False), (6, False), (6, True)])
def test_planted_errors_are_found_with_their_true_label(lakes, classes, chinese):
    rows, wrong = topics(900, classes, 0.1, chinese)
    found = errors(run := labels(lakes, rows))
    assert f1(found.items(), wrong.items()) > 0.95
    assert run.metrics("labels")["label_accuracy"] == pytest.approx(1 - len(wrong) / 900, abs=0.02)
    assert (run.summary["verdict"], run.summary["published"]) == ("warn", False)
    assert all(0.4 <= row["score"] <= 1 for row in run.table("findings"))
    assert len(errors(labels(lakes, topics(900, classes, 0, chinese)[0]))) <= 2


@pytest.mark.parametrize(
    ("name", "least"), [("uniform10", 0.9), ("confusable10", 0.76), ("train", 0)]
)
def test_banking77(lakes, name, least):
    if not (source := SHARED / "labels" / f"banking77_{name}.csv").exists():
        pytest.skip("needs the shared data")
    if not least:
        found = errors(labels(lakes, source, label="category", id=None))
        print(f"clean: {len(found)} of 10,003 marked")
        assert len(found) < 200
        return
    with source.open(newline="") as file:
        wrong = [row["id"] for row in csv.DictReader(file) if row["label"] != row["true_label"]]
    print(name, score := f1(errors(labels(lakes, source)), wrong))
    assert score >= least


def test_a_large_table_is_learnt_from_a_sample_and_scored_whole(lakes, monkeypatch):
    monkeypatch.setattr(suspects, "MOST_ROWS", 600)
    rows, wrong = topics(3000, 3, 0.1)
    run = labels(lakes, rows)
    assert 500 < run.metrics("labels")["sampled_rows"] < 700
    assert f1(errors(run), wrong) > 0.95
    assert errors(labels(lakes, rows[::-1])) == errors(run)


@pytest.mark.parametrize("form", ["list", "object", "columns"])
def test_ones_own_probabilities(lakes, form):
    rows, wrong = topics(300, 3, 0.1)
    for row in rows:
        true = wrong.get(str(row["id"]), row["label"])
        chances = {f"c{n}": 0.96 if f"c{n}" == true else 0.02 for n in range(3)}
        spelt = {"list": {"p": [*chances.values()]}, "object": {"p": chances}}
        row |= {"text": str(row["id"])} | spelt.get(form, {f"p{k}": v for k, v in chances.items()})
    assert errors(labels(lakes, rows, probabilities="p")) == wrong
    with pytest.raises(InputError, match="no column 'qc0'"):
        labels(lakes, rows, probabilities="q")
    with pytest.raises(InputError, match=r"must hold an object by label, or a list of 3"):
        labels(lakes, rows, probabilities="text")


def test_curate_marks_and_only_a_decision_relabels(lakes):
    rows, wrong = topics(300, 3, 0.05)
    assert lakes.curate(rows).summary["checks"]["labels"]["status"] == "skipped"
    run = lakes.curate(rows, label="label", id="id")
    assert run.records == rows
    page = report_of(run)
    assert texts(page, ".matrix thead th")[1:] == ["c0", "c1", "c2"]
    assert "Rows by label" in texts(page, "figcaption")
    ann, (name, suggested) = Reviewer(run.lake), min(errors(run).items())
    assert f'data-label="{suggested}"' in ann.get(words=rows[int(name)]["text"]).text
    ann.decide("relabel", name, label=suggested)
    assert name not in errors(ann.publish())
    assert {row["_id"]: row["label"] for row in read(run.lake / "data")}[name] == wrong[name]


def test_balance(lakes):
    rows = [{"text": f"note {n}", "label": "big"} for n in range(22)]
    rows += [{"text": "same", "label": label} for label in ("Big ", "rare", "rare", None)]
    checks = labels(lakes, rows, id=None).summary["checks"]
    assert checks["balance"]["metrics"] == pytest.approx(
        {
            "classes": 3,
            "imbalance_ratio": 22,
            "entropy": 0.63956,
            "entropy_share": 0.40352,
            "unlabelled_rows": 1,
            "smallest_effective_class": 1,
            "conflicting_rows": 2,
        },
        abs=1e-4,
    )
    assert checks["balance"]["details"]["classes"]["rare"] == {"rows": 2, "effective_rows": 1}
    for part in ("22 times the smallest", "40% of the entropy", "'Big ' and 'big' differ only"):
        assert part in checks["balance"]["message"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["a"] * 30, "all rows have the same label"),
        ([None, ""] * 15, "no row has a label"),
        (["a"] * 29 + ["b"], "fewer than two classes have 20 rows"),
        ([*range(1200)], "over 1,000 different labels"),
        (random.Random(1).choices("ab", k=300), "can hardly tell the classes apart"),
    ],
)
def test_labels_that_cannot_be_learnt_are_not_measured(lakes, given, cause):
    rows = [
        row | {"label": label} for row, label in zip(topics(1200, 3, 0)[0], given, strict=False)
    ]
    run = labels(lakes, rows)
    assert (run.summary["checks"]["labels"]["status"], errors(run)) == ("skipped", {})
    assert cause in run.summary["checks"]["labels"]["message"]
    json.dumps(run.summary, allow_nan=False)


def test_a_tiny_class_and_blank_labels_are_left_alone(lakes):
    rows = topics(100, 2, 0)[0]
    rows[0]["label"], rows[1]["label"] = "tiny", None
    run = labels(lakes, rows)
    assert (errors(run), run.summary["checks"]["labels"]["details"]["classes_too_small"]) == (
        {},
        ["tiny"],
    )


def test_several_labels_on_a_row_are_refused_by_name(lakes):
    source = lakes.file([{"text": "x", "tags": ["a", "b"]}, {"text": "y", "tags": ["a"]}])
    done = cli("labels", source, "--out", lakes.folder / "audit", "--label", "tags")
    assert (done.returncode, "multi-label" in done.stderr) == (2, True)
    assert (
        "multi-label" in lakes.curate(source, label="tags").summary["checks"]["labels"]["message"]
    )
