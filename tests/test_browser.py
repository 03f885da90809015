"""A whole review in Chromium, from the address that the command prints to the changed table."""

import os
import shutil
import subprocess
import sys

import oracle
import pytest
from lakes import read
from playwright.sync_api import expect, sync_playwright

SCRIPT = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>"
ROWS = [
    {"text": oracle.prose(1), "label": "news"},
    {"text": oracle.prose(1) + " Extra", "label": "news"},
    {"text": "今天天气很好。", "label": "weather"},
    {"text": "今天天气很好。", "label": "sport"},
    {"text": SCRIPT, "label": "code"},
    {"text": SCRIPT, "label": "spam"},
    *[{"text": "Buy now", "label": "spam"}] * 3,
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    own, faults = browser.new_context().new_page(), []
    own.on("pageerror", lambda error: faults.append(error))
    own.on("dialog", lambda dialog: faults.append(dialog.message))
    own.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(r)
    )
    yield own
    assert not faults


@pytest.fixture
def served(lakes):
    lake = lakes.curate(ROWS).lake
    command = [sys.executable, "-m", "lakesieve", "review", lake]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield lake, server.stdout.readline().strip()
        server.kill()


def test_a_full_review(page, served):
    lake, url = served
    page.goto(url)
    cards, toast, keys = page.locator("article.card"), page.locator("#toast"), page.keyboard

    def pressed(key, told):
        toast.locator("span").evaluate("own => own.textContent = ''")
        keys.press(key)
        expect(toast).to_contain_text(told, timeout=60_000)

    expect(cards).to_have_count(5)
    pressed("d", "Enter your name first")
    keys.type("Ann\n")
    pressed("d", "Leaving out 1 row")
    expect(cards).to_have_count(4)
    pressed("u", "Undone for 1 row")
    expect(cards).to_have_count(5)

    cards.filter(has_text="今天").get_by_role("button", name="Correct").click()
    page.locator("#boxes textarea").first.fill("比赛很精彩。")
    pressed("Control+Enter", "Corrected 1 row")
    expect(cards.first).to_contain_text(SCRIPT)
    cards.first.locator(".head b").click()
    keys.type("nIt is an attack\nl")
    keys.type("attack")
    pressed("Enter", "Relabelled 1 row")

    expect(cards.first.locator("mark")).to_have_text(" Extra")
    cards.first.get_by_role("button", name="Restore").click()
    expect(cards).to_have_count(2)
    cards.first.get_by_role("link", name="Cluster of 3").click()
    expect(cards).to_have_count(3)
    page.get_by_label("Select this page").check()
    pressed("d", "Leaving out 3 rows")

    page.get_by_role("link", name="Findings").click()
    page.get_by_role("link", name="Decided").click()
    page.get_by_role("searchbox").fill("ONERROR")
    keys.press("Enter")
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text("Ann relabelled it: “It is an attack”")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    assert "It is an attack" in download.value.path().read_text(encoding="utf-8-sig")

    page.get_by_role("link", name="Sample").click()
    page.get_by_label("Rows", exact=True).fill("2")
    page.get_by_role("button", name="Draw a sample").click()
    expect(cards).to_have_count(2)
    pressed("f", "Checked 1 row")
    pressed("w", "Checked 1 row")

    page.get_by_role("button", name="Publish 8 decisions").click()
    expect(toast).to_contain_text("Published 6 rows", timeout=120_000)
    changed = [{"text": "比赛很精彩。", "label": "sport"}, {"text": SCRIPT, "label": "attack"}]
    assert sorted((row["text"], row["label"]) for row in read(lake / "data")) == sorted(
        (row["text"], row["label"]) for row in [*ROWS[:3], ROWS[4], *changed]
    )

    page.goto(max(lake.glob("runs/*/report.html")).as_uri())
    expect(page.get_by_role("row", name="Rows that are wrong")).to_contain_text("1 of 2")
    expect(page.locator("ins").filter(has_text="比赛")).to_be_visible()
    assert "report" in page.title()
    assert page.pdf().startswith(b"%PDF")
