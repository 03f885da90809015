import gzip
import json
import random
from functools import cache

import oracle
import pytest
from lakes import SHARED, chat, documents, number
from lakesieve.matching import candidates, verify
from lakesieve.records import files
from oracle import prose

REUTERS = SHARED / "prose" / "reuters.jsonl.gz"
CHINESE = (
    "清晨的集市十分热闹，摊主们把新鲜的蔬菜和水果摆放整齐，"
    "附近的居民提着篮子慢慢挑选，孩子们围在点心铺前不肯离开，"
    "远处传来自行车的铃声，阳光穿过梧桐树的叶子落在石板路上。"
)


@cache
def corpus(name):
    if name == "reuters":
        if not REUTERS.exists():
            pytest.skip("the Reuters corpus is not here")
        texts = [json.loads(line)["text"] for line in gzip.open(REUTERS)]  # noqa: SIM115
    else:
        texts = oracle.families(seed=1, count=5000)
    return texts, oracle.similar_pairs(texts, 0.5)


@pytest.mark.parametrize("threshold", [0.5, 0.65, 0.8, 0.95])
@pytest.mark.parametrize("name", ["generated", "reuters"])
def test_against_brute_force(lakes, name, threshold):
    texts, pairs = corpus(name)
    run = lakes.dedup(documents(*texts), threshold=threshold)
    kept, removals = {n - 1 for n in run.kept}, run.found("drop")
    assert len(removals) > 200
    for row, _, keeper in removals:
        assert keeper - 1 in kept
        assert pairs.get((row - 1, keeper - 1), 0) >= threshold
    survivors = {a for (a, b), score in pairs.items() if score >= threshold and {a, b} <= kept}
    print(f"{name} at {threshold}: {len(removals)} removed, {len(survivors)} survive")
    assert len(survivors) <= 0.005 * (len(removals) + len(survivors))


def test_the_score_is_the_exact_similarity(lakes):
    text = prose(1, 104)
    (finding,) = lakes.dedup(documents(text, f"{text} one more")).table("findings")
    assert (finding["reason"], finding["score"]) == ("near_duplicate", 100 / 102)


def test_a_chain_keeps_both_ends(lakes):
    words = prose(1, 200).split()
    a, b, c = (" ".join(words[start : start + 104]) for start in (0, 8, 16))
    assert lakes.dedup(documents(a, b, c)).kept == [1, 3]


def test_a_copy_of_a_removed_row_names_the_kept_one(lakes):
    near = f"{prose(1)} more"
    run = lakes.dedup(documents(prose(1), near, near))
    assert run.found("drop") == [(2, "near_duplicate", 1), (3, "near_duplicate", 1)]


def test_short_texts_survive(lakes):
    texts = ["yes", "no", "你好", "What is 2+2?", "What is 2*2?", "?", "!", "42", "4.2"]
    assert [row["text"] for row in lakes.curate(documents(*texts)).data] == texts


def test_a_shared_system_prompt_or_tool_list_makes_nothing_alike(lakes):
    tools = [{"name": "search", "description": prose(2, 500)}]
    rows = [chat(f"{prose(n, 3)}?", "Yes.", prose(1, 2000), tools=tools) for n in range(10, 110)]
    run = lakes.curate(rows)
    assert (len(run.kept), run.table("findings")) == (100, [])


def test_a_shared_task_template_and_a_one_word_answer_make_nothing_alike(lakes):
    rows = [{"instruction": prose(1, 300), "input": prose(n, 12), "output": "spam"} for n in (2, 3)]
    reworded = rows[0] | {"instruction": f"Please {prose(1, 300)}"}
    assert lakes.curate([*rows, reworded]).removed == {3: "near_duplicate"}


def test_unspaced_chinese_with_one_word_changed(lakes):
    run = lakes.dedup(documents(CHINESE, CHINESE.replace("慢慢", "仔细")))
    assert run.found("drop") == [(2, "near_duplicate", 1)]


@pytest.mark.parametrize(
    ("texts", "kept"), [(["only"], [1]), ([prose(1), prose(2)], [1, 2]), (["same"] * 3000, [1])]
)
def test_one_row_no_duplicates_and_all_identical(lakes, texts, kept):
    run = lakes.dedup(documents(*texts))
    assert run.kept == kept
    assert len({row["_id"] for row in run.data + run.table("quarantine")}) == len(texts)


def test_near_copies_of_a_template_end_with_one_row(lakes):
    template = prose(1, 60)
    run = lakes.dedup(documents(*(f"{template} {n}" for n in range(20_000))))
    assert (run.kept, run.summary["verdict"]) == ([1], "pass")


@pytest.mark.parametrize(("limit", "verdict"), [(50_000_000, "pass"), (200_000, "warn")])
def test_duplicates_are_found_among_rows_that_share_boilerplate(lakes, limit, verdict):
    template = prose(1, 100)
    texts = [f"{template} {prose(n, 18)}" for n in range(2, 10_002)]
    rows = documents(*texts, *(f"{text} and again" for text in texts[::100]))
    run = lakes.dedup(rows, duplicates={"max_group_tokens": limit})
    assert run.found("drop") == [(10_001 + n, "near_duplicate", 1 + 100 * n) for n in range(100)]
    assert run.summary["verdict"] == verdict


def test_a_group_that_is_cut_is_reported_and_loses_nothing(lakes):
    texts = [f"{prose(1)} {n}" for n in range(1000)]
    run = lakes.dedup(documents(*texts), duplicates={"max_group_tokens": 20_000})
    assert (run.kept, len(run.found("drop"))) == ([1], 999)
    assert run.summary["checks"]["duplicates"]["metrics"]["group_cut"] == 1


def test_any_partitioning_gives_the_same_rows(lakes, monkeypatch):
    source = lakes.file(documents(*oracle.families(seed=2, count=1500)))
    whole = lakes.dedup(source, threshold=0.6)
    monkeypatch.setattr(files, "BLOCK_BYTES", 50_001)
    monkeypatch.setattr(candidates, "KEYS_IN_REDUCER", (1000, 1 << 24))
    monkeypatch.setattr(candidates, "LINKS_IN_TASK", 30)
    monkeypatch.setattr(verify, "TOKENS_IN_TASK", 20_000)
    pieces = lakes.dedup(source, threshold=0.6)
    assert pieces.data == whole.data
    assert pieces.found("drop") == whole.found("drop")


def test_ids_survive_reordering(lakes):
    rows = documents("a", "b", "a", "c")
    ids = [
        {row["_id"]: row["text"] for row in run.data + run.table("quarantine")}
        for run in (lakes.dedup(rows), lakes.dedup(random.Random(1).sample(rows, 4)))
    ]
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("options", "kept"), [({}, 1), ({"keep": "longest"}, 2), ({"keep_by": "Score"}, 3)]
)
def test_which_row_is_kept(lakes, options, kept):
    tails = [("", None), (" and more", 1), (" and", 2.5), (" too", 2.5)]
    run = lakes.dedup([{"text": prose(1) + t, "score": score} for t, score in tails], **options)
    assert run.kept == [kept]
    assert {keeper for *_, keeper in run.found("drop")} == {kept}


def test_dedup_edits_nothing(lakes):
    rows = documents("a\r\nb\u200b\x00 e\u0301", " ")
    assert lakes.dedup(rows).records == rows


def call(name, arguments, call_id="1"):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    ]
    record = chat(prose(1), prose(2))
    record["messages"][-1]["tool_calls"] = calls
    return record


def ending(words):
    return chat(prose(1), f"{prose(2)} {words}")


def pair(chosen, rejected):
    return {
        "prompt": prose(1),
        "chosen": f"{prose(2)} {chosen}",
        "rejected": f"{prose(2)} {rejected}",
    }


def dialogue(last):
    return {"messages": chat(prose(1), prose(2))["messages"] + chat("Where?", last)["messages"]}


def picture(url):
    return chat([{"type": "image_url", "image_url": {"url": url}}, {"text": "What?"}], "A cat.")


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (chat("Hi", "Hello"), chat("hi!", "Good day"), "different_answer"),
        (chat(prose(1, 900), "Paris"), chat(prose(1, 900), "Rome"), "different_answer"),
        (dialogue("Paris"), dialogue("Rome"), "different_answer"),
        ({"text": "fine", "label": 0}, {"text": "Fine.", "label": 1}, "different_label"),
        (chat("a", "b", label=True), chat("a", "b", label=False), "different_label"),
        (ending("so 12"), ending("so 21"), "different_number"),
        (ending("所以是三个"), ending("所以是四个"), "different_number"),
        (ending("x + y"), ending("x - y"), "different_operator"),
        (ending("it is safe"), ending("it isn't safe"), "different_negation"),
        (ending("可以吃"), ending("不可以吃"), "different_negation"),
        (call("go", '{"to": "left"}'), call("go", '{"to": "right"}'), "different_tool_call"),
        (pair("cat", "dog"), pair("dog", "cat"), "different_preference"),
        (chat("a", "b", "Be brief."), chat("a", "b", "Be kind."), "different_context"),
        (picture("a.png"), picture("b.png"), "different_context"),
    ],
)
def test_rows_that_may_correct_each_other_are_kept_and_marked(lakes, one, other, reason):
    run = lakes.dedup([one, other, other])
    assert run.found("review") == [(2, reason, 1)]
    assert run.found("drop") == [(3, "exact_duplicate", 2)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ending("quickly"), ending("fast")),
        (call("go", '{"x": 1, "y": 2}'), call("go", '{"y":2,"x":1}', call_id="other")),
        (chat("Add.\n1 2", "3"), {"instruction": "Add.", "input": "1 2", "output": 3}),
        (chat("a", "b"), chat([{"type": "text", "text": "a"}], "b", system="")),
    ],
)
def test_chats_that_say_the_same_are_duplicates(lakes, one, other):
    assert [number(row) for row in lakes.curate([one, other]).data] == [1]


def test_the_same_answer_to_another_prompt_is_no_duplicate(lakes):
    run = lakes.curate([chat("Why?", prose(1, 900)), chat("How?", prose(1, 900))])
    assert (run.kept, run.table("findings")) == ([1, 2], [])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"choices": ["1 < 2", "2 < 1"]}, {"choices": ["Cats bark", "Dogs bark"]}),
        ({"A": "对", "B": "错"}, {"A": "错", "B": "对"}),
        ({"text": "A fine film."}, {"text": "A good book."}),
        ({"context": f"{prose(1)}\nIs Paris named?"}, {"context": f"{prose(1)}\nIs Rome named?"}),
    ],
)
def test_questions_that_differ_beside_the_prompt_are_kept(lakes, one, other):
    question = {"question": "Which is true?", "answer": "B"}
    assert lakes.curate([question | one, question | other]).kept == [1, 2]


def test_different_questions_about_one_passage_are_kept(lakes):
    answer = "The passage does not hold the answer to this question."
    rows = [{"context": prose(1), "question": q, "answer": answer} for q in ("Who won?", "Why?")]
    respaced = chat(f"who won {prose(1)}", answer)
    run = lakes.curate([*rows, respaced])
    assert run.found("review") == [(2, "different_question", 1)]
    assert run.found("drop") == [(3, "exact_duplicate", 1)]
