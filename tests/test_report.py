import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lakes import SAMPLE, chat, documents, field, odcs
from lakesieve.report import charts, differences
from lakesieve.stages.checks import Outcome
from selectolax.lexbor import LexborHTMLParser
from test_checks import Shouting, run_checks


def report_of(run):
    file = run.lake / "runs" / run.summary["run_id"] / "report.html"
    return LexborHTMLParser(file.read_text(encoding="utf-8"))


def texts(page, selector):
    return [" ".join(node.text(separator=" ").split()) for node in page.css(selector)]


def scores(run):
    return {name: own and own["score"] for name, own in run.summary["scores"].items()}


def test_the_report_leads_with_the_verdict_and_shows_each_kind_of_finding(lakes):
    run = lakes.curate(SAMPLE, against=SAMPLE.with_name("test.csv"))
    page = report_of(run)
    assert texts(page, "h1, h2")[:3] == ["Passed, with warnings", "What to do next", "Scores"]
    assert "3 of 30 records are unreadable" in texts(page, ".steps li")[0]
    assert len(page.css(".example")) == sum(min(own["rows"], 3) for own in run.summary["findings"])
    assert "Read 30; After validity 26; After quality 25; After duplicates 21" in texts(
        page, "title"
    )
    assert texts(page, ".heat tr")[1] == "All rows 30 86.7% 83.3% 70%"
    assert {"⟨CR⟩", "cor⟨U+200B⟩ner"} <= {*texts(page, "del")}
    assert any(own.startswith("The test item") for own in texts(page, ".sides .caption"))
    assert not page.css("script, link, [src], a:not([href^='#'])")


def test_scores_follow_their_formulas_or_are_not_measured(lakes):
    rows = [("x y", "a"), ("x y", "a"), ("x y", "b"), ("mail ann.lee@gmail.com", "a"), ("", "a")]
    run = lakes.curate([{"text": text, "label": label} for text, label in rows])
    own = {"validity": 80, "uniqueness": 80, "leakage": None, "privacy": 80, "text quality": 100}
    assert scores(run) == pytest.approx(
        own | {"labels": 80, "balance": 91.83, "diversity": 100}, abs=0.01
    )
    run = lakes.dedup(documents("red fox", "red hen"))
    assert {name: own for name, own in scores(run).items() if own is not None} == {
        "validity": 100,
        "uniqueness": 100,
        "diversity": 50,
    }
    assert texts(report_of(run), ".absent") == ["not measured"] * 5


def test_differences_are_marked_in_english_and_chinese(lakes):
    english, chinese = oracle.prose(1, 80), "".join(map(chr, range(0x4E00, 0x4E80)))
    run = lakes.dedup(documents(f"{english} cat", f"{english} dog", f"猫{chinese}", f"狗{chinese}"))
    assert texts(report_of(run), "mark") == ["dog", "cat", "狗", "猫"]


@given(st.text("ab 字\n", max_size=40), st.text("ab 字\n", max_size=40))
def test_marked_texts_are_whole_and_alike_between_the_marks(one, other):
    sides = differences.compared(one, other, 1000)
    assert ["".join(part.text for part in side) for side in sides] == [one, other]
    assert len({"".join(part.text for part in side if not part.differs) for side in sides}) == 1


def test_a_chart_has_each_count_beside_its_own_bar_and_name():
    chart = LexborHTMLParser(charts.bars({"first": 10, "第二": 40, "third": 20}))

    def from_top(selector):
        return sorted(chart.css(selector), key=lambda node: float(node.attributes["y"]))

    names = [name for node in from_top(".tick text") if (name := node.text().strip())]
    assert names == ["first", "第二", "third"]
    assert [node.text() for node in from_top(".series text")] == ["10", "40", "20"]
    first, *others = (float(node.attributes["width"]) for node in from_top(".series rect"))
    assert others == pytest.approx([4 * first, 2 * first])


def test_a_failed_run_and_an_audit_have_reports_and_a_rerun_shows_the_change(lakes):
    contract, source = odcs(field("n", "integer")), lakes.file([{"n": 1}], "rows.jsonl")
    lakes.gate(source, contract, "lake")
    page = report_of(lakes.gate(lakes.file([{"n": 1}, {"n": "x"}], "rows.jsonl"), contract, "lake"))
    assert texts(page, "h1") == ["Failed"]
    assert {"Rows read 1 2 +1", "Score for validity 100 50 −50"} <= {*texts(page, "tr")}
    items = [chat(oracle.prose(1, 30), "a")]
    assert len(report_of(lakes.leakage(items, items)).css(".sides .turn")) == 2


class Whispering(Shouting):
    """Finds text that is too loud."""

    advice = "Lower your voice."
    dimension = "manners"

    def judge(self, evidence):
        return Outcome(
            "warn", {"loud": 1}, "a row shouts", charts={"Volume": {"响亮": 1, "soft": 1}}
        )


def test_a_new_check_appears_with_no_code_for_the_report(lakes):
    run = run_checks(lakes, documents("HELLO", "hello"), Whispering())
    said = " ".join(report_of(run).body.text().split())
    for part in (
        "Finds text that is too loud.",
        "Lower your voice.",
        "All capitals",
        "HELLO",
        "响亮 1",
    ):
        assert part in said
    assert scores(run)["manners"] == 50


def test_text_stays_text_and_the_file_stays_small(lakes):
    attack = "</style></svg><script>alert(1)</script><img src=x>"
    names = [f"{attack}{n}" for n in range(300)]
    row = {"text": (attack + "<&>") * 2000, "label": attack} | dict.fromkeys(names, "<" * 500)
    contract = odcs(*(field(name, "integer") for name in names))
    for run in (lakes.gate([row] * 5, contract), lakes.curate([row, row | {"label": "\x00"}] * 3)):
        assert not (page := report_of(run)).css("script, img")
        assert attack in page.body.text()
        assert len(page.html.encode()) < 5e6
