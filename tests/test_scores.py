import base64
import math
import random

import pytest
import tiny_models
import torch
import transformers as hf
from lakes import chat, documents, number
from lakesieve import InputError
from lakesieve.models.encoder import MULTILINGUAL
from tiny_models import KINDS, drawn, from_hub, png


def marks(run, check):
    numbers = {row["_id"]: number(row) for row in run.data + run.table("quarantine")}
    found = (own for own in run.table("findings") if own["check"] == check)
    return sorted((numbers[own["_id"]], own["reason"]) for own in found)


def test_perplexity_is_the_models_own_and_an_outlier_is_one_for_its_language(lakes):
    name, rng = from_hub("distilbert/distilgpt2"), random.Random(0)
    things = "book letter garden kitchen river school market window station bridge".split()
    english = [
        f"In the morning she walked to the {a} with her brother, and then they "
        f"talked for an hour about the {b} before they went home."
        for a in things
        for b in things[:5]
    ]
    chinese = [
        f"今天早上她和弟弟一起去了{a}，然后他们聊了一个小时的{b}才回家。"
        for a in "山河湖海城村店园"
        for b in "书画歌舞茶"
    ]
    salad = english[0].split()
    rng.shuffle(salad)
    rows, options = (
        documents(*english, *chinese, " ".join(salad)),
        {"perplexity": {"model": name}, "duplicates": {"enabled": False}},
    )
    run = lakes.curate(source := lakes.file(rows), "lake", **options)
    assert marks(run, "perplexity") == [(91, "high_perplexity")]
    assert run.summary["checks"]["perplexity"]["details"]["medians"].keys() == {"en", "zh"}
    ids = hf.AutoTokenizer.from_pretrained(name)(english[3], return_tensors="pt")["input_ids"]
    loss = hf.AutoModelForCausalLM.from_pretrained(name)(ids, labels=ids).loss.item()
    assert run.data[3]["perplexity"] == pytest.approx(math.exp(loss), abs=0.02)
    assert lakes.curate(source, "lake", **options).metrics("perplexity")["scored_texts"] == 0


def test_scores_become_columns_that_mix_and_contracts_use(lakes):
    reward = tiny_models.classifier(lakes.folder / "reward", "reward")
    safety = tiny_models.classifier(lakes.folder / "safety", "safe", "Toxic")
    rows = [chat(f"a {colour}", f"a {shape} " * (n + 1)) for n, (colour, shape) in enumerate(KINDS)]
    words, networks = (
        tiny_models.tokenizer(),
        [*map(hf.AutoModelForSequenceClassification.from_pretrained, (reward, safety))],
    )
    with torch.no_grad():
        texts = [[turn["content"].strip() for turn in own["messages"]] for own in rows]
        rewards = [
            networks[0](words(*own, return_tensors="pt")["input_ids"]).logits.item()
            for own in texts
        ]
        risks = [
            networks[1](words("\n".join(own), return_tensors="pt")["input_ids"])
            .logits.softmax(1)[0, 1]
            .item()
            for own in texts
        ]
    limit = sum(sorted(risks)[-2:]) / 2
    models = {"reward": reward, "risk": {"model": safety, "label": "toxic", "max": limit}}
    run = lakes.curate(rows, scores={"models": models})
    assert [own["reward"] for own in run.data] == pytest.approx(rewards, abs=1e-3)
    assert [own["risk"] for own in run.data] == pytest.approx(risks, abs=1e-3)
    assert marks(run, "scores") == [(risks.index(max(risks)) + 1, "risk_out_of_range")]
    (best,) = lakes.run("mix", run.lake, reward="reward", top=1).data
    assert best["reward"] == pytest.approx(max(rewards), abs=1e-3)
    contract = {"type": "object", "properties": {"risk": {"maximum": limit}}, "required": ["risk"]}
    assert lakes.gate(run.lake, contract, tolerance=0.5).summary["rows"]["quarantined"] == 1
    with pytest.raises(InputError, match="a column 'reward' of its own"):
        lakes.curate([rows[0] | {"Reward": 1}], scores={"models": models})
    with pytest.raises(InputError, match="a `label`: one of safe, Toxic"):
        lakes.curate(rows, scores={"models": {"risk": safety}})


def test_a_model_of_another_kind_is_refused(lakes):
    folder = tiny_models.classifier(lakes.folder / "model", "a", "b")
    with pytest.raises(InputError, match="another kind of model"):
        lakes.curate(documents("a red circle"), perplexity={"model": folder})
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="no weights in safetensors"):
        lakes.curate(documents("a red circle"), perplexity={"model": folder})


def test_missing_broken_and_repeated_pictures(lakes):
    whole = png(drawn("red", "circle"))
    files = {"a.png": whole, "large.png": png(drawn("red", "circle", 64)), "cut.png": whole[:60]}
    files |= {"other.png": png(drawn("blue", "circle")), "square.png": png(drawn("red", "square"))}
    for name, content in files.items():
        lakes.file(content, f"set/pictures/{name}")
    inline = "data:image/png;base64," + base64.b64encode(png(drawn("green", "square"))).decode()
    cells = [
        *(f"pictures/{name}" for name in [*files, "gone.png"]),
        inline,
        None,
        "https://example.org/a.png",
    ]
    rows = [{"text": f"Picture {'abcdefghi'[n]}", "image": own} for n, own in enumerate(cells)]
    run = lakes.curate(lakes.file(rows, "set/rows.jsonl"), image="image")
    assert marks(run, "images") == [
        (2, "duplicate_image"),
        (3, "broken_image"),
        (6, "missing_image"),
    ]
    assert (run.removed.keys(), run.metrics("images")["remote_image"]) == ({3, 6}, 1)
    assert lakes.curate(rows, image="image").summary["verdict"] == "fail"
    assert (
        lakes.curate(rows, image="image", images={"folder": lakes.folder / "set"}).removed
        == run.removed
    )


def test_pictures_that_do_not_show_what_their_text_says(lakes):
    from_hub(MULTILINGUAL)
    texts = [f"a {colour} {shape}" for colour, shape in KINDS]
    texts[1], texts[4] = "a blue circle", "The quarterly tax report is due on Friday"
    rows = [
        {
            "text": text,
            "image": lakes.file(png(drawn(*kind)), f"{n}.png").name,
            "sure": 0.2 if n == 5 else 0.9,
        }
        for n, (text, kind) in enumerate(zip(texts, KINDS, strict=True))
    ]
    models = {
        "clip": tiny_models.clip(lakes.folder / "clip"),
        "captioner": tiny_models.captioner(lakes.folder / "blip"),
    }
    run = lakes.curate(rows, image="image", images=models | {"confidence": "sure"})
    assert {*marks(run, "images")} - {(5, "low_clip_score")} == {
        (2, "low_clip_score"),
        (5, "caption_conflict"),
        (6, "low_confidence"),
    }
    assert run.data[0]["clip_score"] > 0.25 > run.data[1]["clip_score"]
    assert "A model describes the picture as: a blue circle" in {
        own["detail"] for own in run.table("findings")
    }


def test_one_caption_for_two_pictures_is_no_duplicate(lakes):
    names = [lakes.file(png(drawn(*kind)), f"{n}.png").name for n, kind in enumerate(KINDS[:2])]
    text = "A plain shape stands in the middle of a white page, with nothing else around it."
    rows = [{"text": text, "photo": name} for name in [*names, names[0], "13812345678.png"]]
    run = lakes.curate(rows, image="photo")
    assert (run.removed, marks(run, "images")[-1]) == (
        {3: "exact_duplicate"},
        (4, "redacted_image_path"),
    )
