"""The review app's lists, sample, files and guards, and `explain`."""

import json
from collections import Counter

import lakesieve
import numpy as np
import oracle
import pyarrow as pa
import pytest
from lakes import SAMPLE, cli, documents, read
from lakesieve import InputError
from lakesieve.lake import acceptance
from reviewing import Reviewer
from scipy.stats import binomtest

HOSTILE = ["=SUM(A1)", "+1+cmd|x", " @a", "-2+3", "<script>alert(1)</script>", "a;=1", "x' OR 'a"]


@pytest.fixture(scope="module")
def sample_lake(tmp_path_factory):
    test = SAMPLE.with_name("test.csv")
    return lakesieve.curate(
        SAMPLE, tmp_path_factory.mktemp("lake"), against=test, engine="embedded"
    ).lake


def test_findings_are_filtered_searched_and_ordered_by_doubt(sample_lake):
    ann = Reviewer(sample_lake)
    every = ann.sheet("findings.csv")
    assert len(every) == len(read(sample_lake / "findings"))
    assert [*dict.fromkeys(row["action"] for row in every)] == ["review", "drop", "edit"]
    assert [row["reason"] for row in every if row["action"] == "drop"][:2] == ["near_duplicate"] * 2
    assert len(ann.cards(reason="duplicates:exact_duplicate")) == 2
    assert {*ann.cards(words="TIDES")} == {
        row["_id"] for row in every if "tides" in row["text"].lower()
    }
    assert len(ann.cards(words="cut off in the")) == 1
    assert ann.cards(words=".*(") == ann.cards(reason="none") == ann.cards(state="decided") == {}
    assert len(ann.cards("cluster", id=ann.id_of(1))) >= 3


def test_all_that_match_are_decided_and_undone_at_once(lakes):
    run = lakes.dedup(documents(*["same"] * 50, "other", "Other"))
    ann, asked = Reviewer(run.lake), {"action": "keep", "query": {"words": "same"}}
    assert "changed the rows" in ann.post("decide", **asked, run_id="old")
    assert ann.post("decide", **asked, run_id=run.summary["run_id"])["rows"] == 49
    assert (len(ann.cards()), len(ann.cards(state="decided", page=3))) == (1, 9)
    assert "no decision" in Reviewer(run.lake, "Bo").post("undo")
    assert ann.post("undo")["rows"] == 49
    assert (ann.cards(state="decided"), ann.publish().kept) == ({}, [1, 51])


def test_row_text_stays_text(lakes):
    rows = [{"id": f"{text}{n}", "text": text} for text in HOSTILE for n in range(2)]
    run = lakes.dedup(rows, id="id")
    ann = Reviewer(run.lake, "=name()")
    for text in HOSTILE:
        ann.decide("keep", f"{text}1", note=text)
    cells = [
        c for name in ("findings.csv", "decisions.csv") for r in ann.sheet(name) for c in r.values()
    ]
    assert "'=SUM(A1)" in cells
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    for page in (ann.get(state=""), ann.get("decisions"), ann.get("row", id=f"{HOSTILE[4]}1")):
        assert "<script>alert" not in page.text
        assert "&lt;script&gt;alert" in page.text


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/undo", {}),
        ("/other/undo", {}),
        ("/令牌/undo", {}),
        ("/token/undo", {"Host": "rebound.example"}),
        ("/token/undo", {"Origin": "http://localhost:8000"}),
        ("/token/undo", {"Sec-Fetch-Site": "cross-site"}),
        ("/token/undo", {"Content-Type": "text/plain"}),
    ],
)
def test_strangers_are_refused(sample_lake, path, headers):
    client, usual = Reviewer(sample_lake).client, {"Content-Type": "application/json"}
    assert client.post("/token/undo", data='{"reviewer": "a"}', headers=usual).status_code == 409
    response = client.post(path, data='{"reviewer": "a"}', headers=usual | headers)
    assert (response.status_code, "token" in response.text) == (403, False)
    if not headers or "Host" in headers:
        for page in ("", "static/review.js", "findings.csv"):
            assert client.get(path.replace("undo", page), headers=headers).status_code == 403


def test_a_draw_is_seeded_stratified_and_fair():
    ids, strata = pa.array(map(str, range(1000))), np.repeat([0, 1, 2], [700, 250, 50])
    draws = [acceptance.drawn(ids, strata, 100, seed) for seed in range(300)]
    assert all(Counter(strata[own].tolist()) == {0: 70, 1: 25, 2: 5} for own in draws)
    assert len({*draws[0].tolist()}) == 100
    assert (acceptance.drawn(ids[::-1], strata[::-1], 100, 0) == 999 - draws[0]).all()
    assert 10 < min(times := np.bincount(np.concatenate(draws))) <= max(times) < 55


def test_a_checked_sample_gives_the_report_its_estimates(lakes):
    ann = Reviewer(lakes.dedup(documents(*(oracle.prose(n, 9) for n in range(200)))).lake)
    assert ann.post("sample", size=20, seed=1)["rows"] == 20
    for at, (name, content) in enumerate([*ann.cards("sample").items()][:15]):
        faults = ["wrong"] * (at < 3)
        ann.post("decide", action="check", rows={name: content}, faults=faults)
    assert "15 of 20 checked" in ann.get("sample").text
    run = ann.publish()
    for fault, count in (("wrong", 3), ("personal", 0)):
        expected = count / 15, *binomtest(count, 15).proportion_ci(method="wilson")
        found = [run.metrics("decisions")[f"sample_{fault}_{n}"] for n in ("rate", "low", "high")]
        assert found == pytest.approx(expected, abs=1e-6)
    assert "7% to 45.2%" in ann.get("report").text
    assert "sample_wrong_rate" in lakes.dedup(documents("a"), ann.lake, append=True).metrics(
        "decisions"
    )
    assert "sample_wrong_rate" not in lakes.dedup(documents("a"), ann.lake, replace=True).metrics(
        "decisions"
    )


def test_explain_tells_a_rows_story(lakes):
    source = lakes.file(documents("Mail ann.lee@gmail.com\r\nnow \x1b[31m", "b", "B"), "rows.jsonl")
    ann = Reviewer(lakes.curate(source, clean={"control_characters": False}).lake)
    ann.decide("drop", 1, note="off topic")
    ann.publish()
    story = lakesieve.explain(ann.lake, ann.id_of(1)[:8])
    assert [event.get("reason", event["action"]) for event in story["events"]][-2:] == [
        "drop",
        "dropped_in_review",
    ]
    assert (story["origin"]["hash"], story["now"]["table"]) == (
        f"sha256:{oracle.sha256(source)}",
        "quarantine",
    )
    told = cli("explain", ann.lake, "rows.jsonl:1").stdout
    for part in (
        f"from {source}:1",
        "'(email)' -> '[EMAIL_1]'",
        "Ann dropped it (off topic)",
        "\\x1b",
    ):
        assert part in told
    kept = json.loads(cli("explain", ann.lake, ann.id_of(2), "--json").stdout)
    assert (kept["now"], kept["matched_by"]["first"]) == ({"table": "data"}, [ann.id_of(3)])
    for lake, cause in ((ann.lake, "knows of no row"), (lakes.folder, "is not a lake")):
        with pytest.raises(InputError, match=cause):
            lakesieve.explain(lake, "it's not there")
