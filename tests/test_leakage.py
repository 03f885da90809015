import csv
import gzip
import json
import random
import re

import oracle
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import SHARED, chat, cli, documents, number, read
from lakesieve import InputError
from lakesieve.kernels import directory
from lakesieve.matching.leaks import references

TEMPLATE = (
    "You are a careful assistant. Read the problem below, think about it step by step, show all "
    "of your working, check each step twice, and give the final answer on a line of its own in "
    "the form of a single number without any unit or explanation after it. Problem: "
)
APPLES = (
    "Marguerite picks 14 quinces from each of her 6 orchard trees and sells 31 of them at the "
    "Tuesday market in Avignon. She makes jelly from the rest, using 4 quinces for every jar. "
    "How many jars can she fill?"
)
REPHRASED = (
    "After gathering 14 quinces per tree from six orchard trees, Marguerite sold 31 at Avignon's "
    "Tuesday market. If a jar of jelly takes four quinces, what number of jars does she get?"
)


def question(seed, words=24):
    rng = random.Random(f"question {seed}")
    return " ".join("".join(rng.choices("bcdfghklmnprst", k=6)) for _ in range(words)) + "?"


def chinese(seed, characters):
    rng = random.Random(seed)
    return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(characters))


def benchmark(count=100, template=""):
    return [
        {"id": f"q{n}", "question": template + question(n), "answer": str(n)} for n in range(count)
    ]


def numbered(rows):
    return [{"id": n, **row} for n, row in enumerate(rows, 1)]


def leaks(run):
    """By the row's id: the reason and the item's id."""
    found = [f for f in run.table("findings") if f["check"] == "leakage"]
    return sorted((int(f["_id"]), f["reason"], f["related_id"]) for f in found)


def statuses(run):
    return {item["_id"]: item["status"] for item in run.table("reference_items")}


def test_each_kind_of_leak_names_its_item_and_quotes_the_passage(lakes):
    solution = oracle.prose(900, 50)
    items = [*benchmark(), {"id": "fruit", "question": APPLES, "answer": solution}]
    items.append({"id": "short", "question": "Who painted the blue horses?", "answer": "Marc"})
    turns = [("human", "Hello"), ("gpt", f"Try this: {question(4)} Good luck.")]
    rows = [
        chat(question(1).upper(), "another answer"),
        chat(f"{question(2)} Thanks", "2"),
        {"text": f"{oracle.prose(1)}\n{question(3)}\n{oracle.prose(2)}"},
        {"conversations": [{"from": role, "value": text} for role, text in turns]},
        chat("Hi", "Hello", system=f"An example: {question(5)}"),
        chat(REPHRASED, "13"),
        {"text": f"{oracle.prose(3)} Who painted the blue horses? {oracle.prose(4)}"},
        {"text": f"{oracle.prose(5)} {solution}"},
        {"text": oracle.prose(6)},
    ]
    reference = lakes.file(items, "test.jsonl")
    run = lakes.leakage(numbered(rows), reference, id="id")
    assert leaks(run) == [
        (1, "exact_copy", "q1"),
        (2, "near_copy", "q2"),
        (3, "contained", "q3"),
        (4, "contained", "q4"),
        (5, "contained", "q5"),
        (6, "rephrased", "fruit"),
        (7, "short_match", "short"),
        (8, "answer_contained", "fruit"),
    ]
    found = {int(f["_id"]): f for f in run.table("findings")}
    assert found[3]["detail"] == f"{reference}:4 | {question(3)}"
    assert found[2]["score"] == pytest.approx(20 / 21)
    assert {f["action"] for f in found.values()} == {"review"}
    own = run.metrics("leakage")
    assert (own["leaked_share"], own["leaking_row_share"], own["clean_items"]) == (
        5 / 102,
        5 / 9,
        95,
    )
    assert [statuses(run)[name] for name in ("q0", "q1", "fruit")] == [
        "clean",
        "leaked",
        "doubtful",
    ]
    assert not (run.lake / "data").exists()
    assert (run.result.data.count(), run.result.reference_items.count()) == (0, 102)


@pytest.mark.parametrize(
    ("leaked", "verdict"), [(0, "pass"), (1, "pass"), (2, "warn"), (8, "warn"), (9, "fail")]
)
def test_the_verdict_follows_the_share_of_items(lakes, leaked, verdict):
    rows = documents("other", *map(question, range(leaked)))
    assert lakes.leakage(rows, benchmark(400)).summary["verdict"] == verdict


@pytest.mark.parametrize("seed", range(3))
def test_planted_items_are_found_in_any_script_and_in_blocks(lakes, seed, monkeypatch):
    monkeypatch.setattr(references, "BLOCK_TOKENS", 10 ** (3 + seed))
    monkeypatch.setattr(directory, "KEYS_IN_RANGE", 1000)
    rng = random.Random(seed)
    items = [question(n, rng.randint(13, 200)) for n in range(60)]
    items += [chinese(n, rng.randint(22, 200)) for n in range(60)]
    planted = [rng.sample(range(len(items)), rng.randint(0, 3)) for _ in range(40)]
    fillers = [f" {oracle.prose(seed)} ", chinese(999, 500)]
    rows = [
        f"{n} " + "".join(items[i] + rng.choice(fillers) for i in own)
        for n, own in enumerate(planted)
    ]
    run = lakes.leakage(numbered(documents(*rows)), numbered(documents(*items)), id="id")
    expected = sorted((n, str(item + 1)) for n, own in enumerate(planted, 1) for item in own)
    assert [(row, item) for row, _, item in leaks(run)] == expected
    assert run.metrics("leakage")["leaked_items"] == len({item for _, item in expected})


def test_near_copies_agree_with_brute_force(lakes):
    texts = list(dict.fromkeys(oracle.families(seed=6, count=500)))
    items, rows = texts[::2], texts[1::2]
    run = lakes.leakage(numbered(documents(*rows)), numbered(documents(*items)), id="id")
    similar = {
        (row - len(items) + 1, str(item + 1))
        for row, item in oracle.similar_pairs(items + rows, 0.8)
        if item < len(items) <= row
    }
    copies = {(row, item) for row, reason, item in leaks(run) if reason.endswith("_copy")}
    assert len(similar) > 20
    assert copies == similar


@pytest.mark.parametrize("count", [4, 100])
def test_a_shared_template_is_no_evidence(lakes, count):
    items = [
        {"id": n, "question": TEMPLATE + question(n, 5 + n), "answer": "1"} for n in range(count)
    ]
    rows = [chat(TEMPLATE + question(1000 + n, 2 + n), "1") for n in range(20)]
    rows += documents(f"{oracle.prose(1)} {TEMPLATE}", TEMPLATE, TEMPLATE + question(2, 7))
    rows += documents(f"{oracle.prose(2)} {question(3, 8)}")
    found = leaks(lakes.leakage(numbered(rows), items, id="id"))
    assert found == [(23, "exact_copy", "2"), (24, "short_match", "3")]


def test_repeated_items_all_leak(lakes):
    run = lakes.leakage(documents(f"{oracle.prose(1)} {question(0)}"), benchmark(1) * 30)
    assert run.metrics("leakage")["leaked_items"] == 30


def test_a_common_question_leaks_only_with_its_options(lakes):
    stem = "Which of the following statements about the passage above is the most accurate one?"
    options = [[question(4 * n + k, 2) for k in range(4)] for n in range(12)]
    lines = [",".join([stem, *own, "C"]) for own in options]
    listed = "\n".join(f"{letter}. {text}" for letter, text in zip("ABCD", options[0], strict=True))
    rows = [chat(stem, "B"), chat(f"{stem}\n{listed}", "C")]
    rows.append({"question": stem, "choices": options[5], "answer": 2})
    run = lakes.leakage(numbered(rows), lakes.file("\n".join(lines), "exam.csv"), id="id")
    leaked = [number(item) for item in run.table("reference_items") if item["status"] != "clean"]
    assert (sorted(leaked), [own[:2] for own in leaks(run)]) == (
        [1, 6],
        [(2, "contained"), (3, "exact_copy")],
    )


def test_a_brief_question_is_found_by_its_options_or_its_story(lakes):
    items = [
        {"question": "Osmosis is:", "choices": question(n, 4).split(), "answer": 1}
        for n in range(12)
    ]
    items += [
        {"story": question(n), "question": "How many are left?", "answer": 1} for n in range(50, 62)
    ]
    listed = " ".join(f"{c}. {text}" for c, text in zip("ABCD", items[3]["choices"], strict=True))
    rows = [chat(f"Osmosis is:\n{listed}", "B"), chat(f"{question(55)} How many are left?", "2")]
    rows += [
        chat("Osmosis is:", "Diffusion."),
        chat("How many are left?", "1"),
        {"text": question(56)},
    ]
    found = leaks(lakes.leakage(numbered(rows), numbered(items), id="id"))
    assert found == [(1, "short_match", "4"), (2, "contained", "18")]


def test_each_turn_of_an_item_and_each_field_of_a_row_counts(lakes):
    again = "Now please rewrite all of your previous answer as a limerick, and keep it short."
    items = [{"turns": [question(n), again]} for n in range(20)]
    thinking = {
        "role": "assistant",
        "content": "Hm.",
        "reasoning_content": f"Recall:\n{question(3)}",
    }
    rows = [chat(question(1), "So."), {"text": "A page.", "title": question(2)}, chat(again, "No.")]
    rows.append({"messages": [{"role": "user", "content": "Hi"}, thinking]})
    found = leaks(lakes.leakage(numbered(rows), numbered(items), id="id"))
    assert found == [(1, "exact_copy", "2"), (2, "contained", "3"), (4, "contained", "4")]


def test_a_passage_without_its_question_is_only_marked(lakes):
    items = [chat(f"{oracle.prose(n)} {question(n, 8)}", "1") for n in range(10)]
    items += [chat(f"Style {style}: {question(99)}", "1") for style in ("one", "two")]
    rows = documents(*(f"{text} {oracle.prose(50)}" for text in (oracle.prose(1), question(99))))
    found = [own[:2] for own in leaks(lakes.leakage(numbered(rows), items, id="id"))]
    assert found == [(1, "partial_match"), (2, "contained"), (2, "contained")]


def test_a_decontaminated_lake_takes_no_append_without_a_reference(lakes):
    lakes.curate(documents("Some text."), "lake", against=(items := lakes.file(benchmark(3))))
    with pytest.raises(InputError, match="written with --against"):
        lakes.curate(items, "lake", append=True)


def test_a_short_text_is_a_sure_copy_only_when_it_is_the_whole_row(lakes):
    items = [{"text": "Top-up failed"}, chat("Continue", "Then the wolf came.")]
    rows = [
        {"text": "top up failed!"},
        chat("continue", "Step 4 is to stir."),
        {"text": f"Top up failed. {oracle.prose(1)}"},
    ]
    found = leaks(lakes.leakage(numbered(rows), items, id="id"))
    assert [own[:2] for own in found] == [(1, "exact_copy"), (2, "short_match")]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "Title\n\nQuestion;Answer\r\n{q};4\r\n;\r\n", {}),
        ("b.jsonl", '{{"prompt": "{q}"}}\n\n{{"prompt": null}}\n', {}),
        ("c.jsonl", '{{"messages": [{{"role": "user", "content": "{q}"}}]}}\n', {}),
        ("d.json", '[{{"prompt": "{q}", "canonical_solution": "pass", "test": "x"}}]', {}),
        ("e.csv", "riddle,n\n{q},1\n", {"against_text": "riddle"}),
        ("f.csv", "{q},1\n", {"against_text": "column_1"}),
        ("g.txt", "{q}\n", {}),
    ],
)
def test_references_of_any_layout(lakes, name, content, options):
    reference = lakes.file(content.format(q=question(1)), name)
    run = lakes.leakage([{"body_text": question(1)}], reference, text="body_text", **options)
    assert run.metrics("leakage")["leaked_share"] == 1


def test_tables_lakes_and_frames_as_references_each_have_their_share(lakes):
    write_deltalake(table := lakes.folder / "table", pa.Table.from_pylist(benchmark(10)))
    other = lakes.dedup(benchmark(20)[5:])
    run = lakes.leakage(
        documents(question(7), question(15)), [table, other.lake, other.result.data]
    )
    figures = run.summary["checks"]["leakage"]["details"]["references"]
    assert [own["leaked_share"] for own in figures.values()] == [1 / 10, 2 / 15, 2 / 15]
    shares = [
        m["slice"] for m in run.table("metrics") if m["metric"] == "leaked_share" and m["slice"]
    ]
    assert sorted(shares) == sorted(f"reference={name}" for name in figures)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no text"),
        (b'{"text": " "}\n', "no text"),
        (b'{"text": "a"}\n{"text": \n', "record 2 cannot be read"),
        ('{"text": "问题"}\n'.encode("gb18030"), "--against-encoding"),
        (b'{"riddle": "a"}\n', "--against-text"),
        (b'{"prompt": [{"q": "a"}, {"q": "b"}], "n": 1}\n', "one item on each line"),
        (None, "no such file"),
    ],
)
def test_an_unusable_reference_is_an_error(lakes, content, cause):
    reference = lakes.folder / "no.jsonl" if content is None else lakes.file(content)
    with pytest.raises(InputError, match=f"^reference .*{cause}"):
        lakes.leakage(documents("a"), reference, "lake")
    assert not (lakes.folder / "lake").exists()


def test_curate_removes_what_is_sure_and_is_judged_on_the_rest(lakes):
    items = lakes.file([*benchmark(10), {"question": APPLES, "answer": "13"}])
    rows = [chat(f"{question(1)} {question(2)}", "Both."), chat(question(50), "Fine.")]
    run = lakes.curate(rows, against=items)
    assert (run.removed, run.summary["checks"]["leakage"]["status"]) == ({1: "contained"}, "pass")
    assert (len(run.found("drop")), run.metrics("leakage")["leaked_items"]) == (1, 2)
    rows.append(chat(REPHRASED, "13"))
    marked = lakes.curate(rows, against=items)
    assert (marked.kept, marked.summary["verdict"]) == ([2, 3], "warn")
    strict = lakes.curate(rows, against=items, leakage={"doubtful": "drop"})
    assert (strict.kept, strict.summary["checks"]["leakage"]["status"]) == ([2], "pass")


def test_references_are_redacted_like_the_rows_and_leave_no_value(lakes):
    item = "Write to jane.roe@corp.org or call +1 415 867 2671 now"
    run = lakes.curate(documents(item, "Other text."), "lake")
    version = DeltaTable(run.lake / "data").version()
    audit = lakes.leakage(run.lake, documents(item), "lake")
    assert [f["reason"] for f in audit.table("findings")] == ["exact_copy"]
    assert "jane" not in repr([audit.table(name) for name in ("findings", "reference_items")])
    assert DeltaTable(run.lake / "data").version() == version
    with pytest.raises(InputError, match="does not redact"):
        lakes.leakage(run.lake, documents(item), "lake", redact={"enabled": False})


def test_an_audit_can_share_a_lake_with_dedup(lakes):
    source = lakes.file(documents("a"))
    lakes.leakage(lakes.dedup(source, "lake").lake, benchmark(3), "lake")
    assert len(lakes.dedup(documents("b"), "lake", append=True).data) == 2


def test_shared_groups_are_found_under_their_pseudonyms(lakes):
    users = ["ann@corp.org", "bob@corp.org", None, ""]
    rows = numbered([{"text": oracle.prose(n), "user": user} for n, user in enumerate(users)])
    items = [{"id": n, "text": question(n), "User": user} for n, user in enumerate(users[1:])]
    run = lakes.leakage(rows, items, id="id", group="user")
    assert (leaks(run), run.summary["verdict"]) == ([(2, "shared_group", "0")], "fail")
    assert statuses(run) == {"0": "shared_group", "1": "clean", "2": "clean"}
    curated = lakes.curate(rows, against=lakes.file(items), group="user")
    assert curated.removed == {2: "shared_group"}
    assert "corp.org" not in repr(
        [curated.table(name) for name in ("data", "quarantine", "findings")]
    )
    with pytest.raises(InputError, match="was redacted"):
        lakes.leakage(lakes.curate(rows).lake, items, group="user")
    with pytest.raises(InputError, match="no reference has the group column 'user'"):
        lakes.leakage(rows, benchmark(2), group="user")


def test_phone_numbers_that_are_groups_stay_apart(lakes):
    rows = [{"text": oracle.prose(n), "phone": 13912345670 + n // 2} for n in range(4)]
    kept = [row["phone"] for row in lakes.curate(rows, group="phone").data]
    assert kept[0] == kept[1] != kept[2] == kept[3] < 0


def test_late_rows_are_compared_in_utc(lakes):
    times = ["2024-03-01T07:59+08:00", "2024-02-29T19:01-05:00", "2024-03-01 08:00", None]
    rows = numbered([{"text": oracle.prose(n), "at": at} for n, at in enumerate(times)])
    options = {"id": "id", "time": "at", "timezone": "Asia/Shanghai"}
    run = lakes.leakage(rows, cutoff="2024-03-01T00:00Z", **options)
    assert (leaks(run), run.summary["verdict"]) == (
        [(2, "late", None), (4, "no_time", None)],
        "fail",
    )
    items = [{"text": "a", "at": "2024-03-01T00:00Z"}, {"text": "b", "at": "2025-01-01T00:00Z"}]
    assert lakes.curate(rows, against=lakes.file(items), **options).removed == {2: "late"}
    with pytest.raises(InputError, match=r"column 'at' states no time zone.*--timezone"):
        lakes.leakage(rows, time="at", cutoff="2024-03-01T00:00Z")


def test_the_command_fails_and_says_why(lakes):
    source, reference = lakes.file(documents(question(1))), lakes.file(benchmark(10))
    done = cli("leakage", source, "--against", reference, "--out", lakes.folder / "lake")
    assert done.returncode == 1
    assert re.match(r"failed: 1 of the 10 items of .* leaked \(10.0%\)", done.stderr)
    assert re.search(r"clean +9\n", done.stdout)
    assert len(read(lakes.folder / "lake" / "reference_items")) == 10


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
class TestOnPublicData:
    gsm8k, humaneval = SHARED / "leakage/gsm8k_test.jsonl", SHARED / "leakage/HumanEval.jsonl.gz"

    @staticmethod
    def column(path, name):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            return [json.loads(line)[name] for line in file]

    @pytest.mark.parametrize(("prose", "gap"), [("novels_en", " "), ("wiki_zh_hans", "")])
    def test_every_planted_item_is_found(self, lakes, prose, gap):
        texts = self.column(SHARED / f"prose/{prose}.jsonl.gz", "text") * 2
        items = self.column(self.gsm8k, "question") + self.column(self.humaneval, "prompt")
        rows = [gap.join([t[:200], item, t[200:]]) for t, item in zip(texts, items, strict=False)]
        own = lakes.leakage(documents(*rows), [self.gsm8k, self.humaneval]).metrics("leakage")
        assert own["leaked_items"] == own["items"] == 1319 + 164

    def test_rephrasings_are_found_and_the_training_set_is_not(self, lakes):
        run = lakes.leakage(SHARED / "leakage/gsm8k_test_rephrased.jsonl", self.gsm8k)
        found = [
            i for i in run.table("reference_items") if i["status"] != "clean" and number(i) <= 660
        ]
        assert len(found) >= 0.85 * 660
        own = lakes.leakage(SHARED / "leakage/gsm8k_train.jsonl", self.gsm8k).metrics("leakage")
        assert own["leaking_rows"] + own["doubtful_rows"] <= 0.002 * 7473

    def test_banking_rows_that_are_equal_when_normalised(self, lakes):
        paths = [SHARED / f"labels/banking77_{side}.csv" for side in ("train", "test")]
        train, test = (
            [re.findall(r"\w+", row["text"].lower()) for row in csv.DictReader(own)]
            for own in (path.read_text(encoding="utf-8").splitlines(True) for path in paths)
        )
        held = set(map(tuple, train))
        equal = {n for n, words in enumerate(test, 1) if tuple(words) in held}
        items = lakes.leakage(*paths).table("reference_items")
        assert len(equal) == 25
        assert equal <= {number(item) for item in items if item["status"] == "leaked"}
