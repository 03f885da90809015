import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import chat, cli, contents, documents, number, read
from lakesieve import InputError, forget
from lakesieve.kernels.vectors import as_lists, unit
from lakesieve.meaning import neighbours, shifting
from lakesieve.models import encoder
from lakesieve.models.neural import Model
from lakesieve.monitor.metrics import _of_checks
from scipy.stats import wasserstein_distance
from tiny_models import from_hub

LINES = """How do I bake sourdough bread at home?
Feed the starter, mix flour with water and salt, let the dough rise, and bake the loaf in an oven.
Why do the planets orbit the sun?
Gravity pulls each planet towards the sun while its speed carries it sideways, so it stays in orbit.
How should I train for a marathon?
Run four times a week, lengthen the long run slowly, rest well, and taper before the race.
What makes a violin sound so warm?
The bow sets the strings vibrating, and the wooden body of the instrument resonates with overtones.
怎样照顾一只刚出生的小猫？
给小猫保暖，每隔两小时喂一次猫奶粉，并且尽快带它去看兽医。
How do vaccines protect us from disease?
A vaccine shows the immune system a harmless piece of a germ, so that antibodies are ready for it.
What causes inflation in an economy?
Prices rise when the supply of money grows faster than goods, or when wages and energy cost more.
How can I keep my tomato plants healthy?
Give the tomatoes full sun and rich soil, water the roots every morning, and tie the stems up.
""".splitlines()
ANSWERS = dict(zip(LINES[::2], LINES[1::2], strict=True))


@pytest.fixture(scope="module")
def multilingual():
    return Model.located(from_hub(encoder.MULTILINGUAL))


def reasons(run, check):
    numbers = {row["_id"]: number(row) for row in run.data + run.table("quarantine")}
    found = (own for own in run.table("findings") if own["check"] == check)
    return {numbers[own["_id"]]: (own["reason"], numbers.get(own["related_id"])) for own in found}


def with_vectors(lakes, vectors, **columns):
    texts = [f"row {n} of {next(lakes.numbers)}" for n in range(len(vectors))]
    texts = [text.translate(str.maketrans("0123456789", "abcdefghij")) for text in texts]
    table = pa.table({"text": texts, "e": as_lists(np.asarray(vectors, np.float32)), **columns})
    pq.write_table(table, path := lakes.folder / f"vectors-{next(lakes.numbers)}.parquet")
    return path


def near(rng, vectors, cosine):
    noise = rng.standard_normal(vectors.shape)
    noise = unit(noise - (noise * vectors).sum(axis=1, keepdims=True) * vectors)
    return cosine * vectors + (1 - cosine**2) ** 0.5 * noise


def blobs(rng, sizes, cosine=0.8, width=32):
    centres = unit(rng.standard_normal((len(sizes), width)))
    return near(rng, np.repeat(centres, sizes, axis=0), cosine)


def test_vectors_are_sentence_transformers_own_in_any_batch(multilingual):
    from sentence_transformers import SentenceTransformer

    texts = [*ANSWERS, *ANSWERS.values()]
    expected = SentenceTransformer(multilingual.folder).encode(texts, normalize_embeddings=True)
    alone = np.concatenate([encoder.encoded(multilingual, [text]) for text in texts])
    for found in (encoder.encoded(multilingual, texts), alone):
        assert np.abs(found - expected).max() < 1e-5


def test_the_end_of_a_long_text_counts(multilingual):
    start, *ends = ("The meeting went on. " * 30, *(text * 12 for text in [*ANSWERS.values()][:2]))
    one, other = encoder.encoded(multilingual, [start + end for end in ends])
    assert one @ other < 0.7


def test_paraphrases_and_conflicts_in_both_languages_and_a_rerun_encodes_nothing(
    lakes, multilingual
):
    rows = [
        chat("What is the capital city of France?", "The capital of France is Paris."),
        chat("Which city is the capital of France?", "Paris is the capital of France."),
        chat("Which city is France's capital?", "I love eating fresh bananas for breakfast."),
        chat("我怎样才能学好英语？", "每天坚持阅读和听力练习。"),
        chat("如何才能学好英语？", "坚持每天练习听力和阅读。"),
        chat("What is 12 plus 30?", "It is 42."),
        chat("What is 12 plus 31?", "It is 43."),
        chat("What's 12 plus 30?", "It is 41."),
    ]
    first = lakes.dedup(source := lakes.file(rows), "lake", semantic=True)
    found = reasons(first, "paraphrases")
    assert found == {
        2: ("semantic_duplicate", 1),
        3: ("conflicting_answer", 1),
        5: ("semantic_duplicate", 4),
        8: ("conflicting_answer", 6),
    }
    assert (len(first.data), first.metrics("embeddings")["encoded_texts"]) == (8, 16)
    assert first.summary["checks"]["embeddings"]["details"]["revision"] == multilingual.revision
    again = lakes.dedup(source, "lake", semantic=True, paraphrases={"action": "drop"})
    assert (again.metrics("embeddings")["encoded_texts"], again.removed.keys()) == (0, {2, 5})
    later = lakes.dedup(
        [chat("怎样才能把英语学好？", "每天都坚持阅读和练习听力。")],
        "lake",
        semantic=True,
        append=True,
    )
    assert later.metrics("embeddings")["encoded_texts"] == 2
    assert later.metrics("paraphrases")["semantic_duplicate"] == 1
    forget(later.lake, id=first.data[0]["_id"], confirm=True)
    assert len(read(later.lake / "answers")) < 18


def test_a_cluster_keeps_its_most_central_row_and_does_not_chain(lakes):
    angles = np.radians([-8, 0, 8, 60, 80, 100, 120])
    run = lakes.dedup(
        with_vectors(lakes, np.column_stack([np.cos(angles), np.sin(angles)])), vectors="e"
    )
    found = {row: keeper for row, (_, keeper) in reasons(run, "paraphrases").items()}
    assert (found[1], found[3], 2 in found) == (2, 2, False)
    assert all(
        np.cos(angles[row - 1] - angles[keeper - 1]) >= 0.92 for row, keeper in found.items()
    )
    assert not found.keys() & found.values()


def test_the_partitioned_search_finds_the_pairs_that_all_pairs_would(lakes, monkeypatch):
    monkeypatch.setattr(neighbours, "SEARCHED_WHOLE", 100)
    monkeypatch.setattr(neighbours, "ROWS_IN_PART", 50)
    rng = np.random.default_rng(0)
    own = blobs(rng, [40] * 100, 0.6, 64)
    vectors = np.concatenate([own, near(rng, own[::8], 0.93)])
    pairs = {*map(tuple, np.argwhere(np.tril(vectors @ vectors.T, -1) >= 0.92) + 1)}
    run = lakes.dedup(with_vectors(lakes, vectors), vectors="e")
    found = {(row, keeper) for row, (_, keeper) in reasons(run, "paraphrases").items()}
    assert found <= pairs and len(found) >= 0.97 * len(pairs) > 400


def test_own_vectors_can_be_text_and_odd_ones_are_refused(lakes):
    source = lakes.file('text,e\na,"[1, 0]"\nb,"[2, 0.1]"\nc,\n', "rows.csv")
    assert reasons(lakes.dedup(source, vectors="E"), "paraphrases") == {
        2: ("semantic_duplicate", 1)
    }
    for odd in ([1, 2, 3], "none", ["a", "b"]):
        with pytest.raises(InputError, match="lists of numbers, all of one length"):
            lakes.dedup([{"text": "a", "e": [1, 0]}, {"text": "b", "e": odd}], vectors="e")


def test_coverage(lakes):
    rng = np.random.default_rng(1)
    vectors = np.concatenate([blobs(rng, [100, 60, 35]), unit(rng.standard_normal((5, 32)))])
    topics = ["bread"] * 100 + ["星球"] * 60 + ["violin"] * 35 + ["odd"] * 5
    rows = [
        {"text": f"{topic} number {n}", "e": own}
        for n, (topic, own) in enumerate(zip(topics, vectors.tolist(), strict=True))
    ]
    run = lakes.curate(rows, vectors="e", coverage={"clusters": 3})
    metrics, clusters = (
        run.metrics("coverage"),
        run.summary["checks"]["coverage"]["details"]["clusters"],
    )
    assert metrics["mean_cosine"] == pytest.approx(
        (vectors @ vectors.T)[np.triu_indices(200, 1)].mean(), abs=1e-4
    )
    assert [own["terms"][0] for own in clusters] == ["bread", "星球", "violin"]
    assert metrics["largest_cluster_share"] == pytest.approx(0.5, abs=0.03)
    assert len(marked := reasons(run, "coverage")) == 10 and marked.keys() >= {*range(196, 201)}
    centre = unit(vectors.mean(axis=0)[None])[0]
    assert sorted(own["centroid_distance"] for own in run.table("coverage")) == pytest.approx(
        sorted(1 - vectors @ centre), abs=1e-3
    )
    assert (run.lake / "runs" / run.summary["run_id"] / "report.html").read_text().count(
        "<circle"
    ) == 200


@pytest.mark.parametrize(("step", "repair"), [(1, "move them up"), (-1, "move them down")])
def test_answers_that_slipped_by_a_row_are_recognised(lakes, multilingual, step, repair):
    prompts, answers = [*ANSWERS], np.roll([*ANSWERS.values()], step).tolist()
    run = lakes.curate([*map(chat, prompts, answers)], semantic=True)
    assert repair in run.summary["checks"]["relevance"]["message"]
    assert reasons(run, "relevance")[4] == ("shifted_answer", 4 + step)


def test_one_answer_that_does_not_fit_is_marked_and_short_ones_are_not(lakes, multilingual):
    rows = [*map(chat, ANSWERS, ANSWERS.values()), chat("Is the moon made of cheese?", "No.")]
    rows.append(
        chat("Which opening is best in a game of chess?", [*ANSWERS.values()][5] + " Wash.")
    )
    assert reasons(lakes.curate(rows, semantic=True), "relevance") == {
        10: ("irrelevant_answer", None)
    }


def test_rephrased_and_translated_items_are_found(lakes, multilingual):
    items = [{"question": text} for text in ANSWERS]
    items.append(
        {"question": "A farmer has 48 sheep and sells 17 of them. How many sheep are left?"}
    )
    rows = [
        "一个农民有48只羊，卖掉了其中的17只。农场里还剩多少只羊？",
        "一个农民有90只羊，卖掉了其中的5只。农场里还剩多少只羊？",
    ]
    rows += [
        "In what way does vaccination defend people against disease?",
        "请写一首关于秋天的诗。",
    ]
    run = lakes.leakage(documents(*rows), items, semantic=True)
    found = {own["detail"].partition(" | ")[2]: own["reason"] for own in run.table("findings")}
    assert found == {rows[0]: "translated", rows[2]: "rephrased"}
    assert run.metrics("leakage")["doubtful_items"] == 2


def test_labels_learn_from_vectors_where_the_words_say_nothing(lakes):
    rng, labels = np.random.default_rng(2), np.repeat([*"abc"], 150)
    wrong = np.arange(0, 450, 25)
    labels[wrong] = np.roll(labels, 150)[wrong]
    run = lakes.curate(
        with_vectors(lakes, blobs(rng, [150] * 3), label=labels), vectors="e", label="label"
    )
    assert reasons(run, "labels").keys() == {*(wrong + 1).tolist()}


def test_the_sliced_distance_is_scipys():
    one, other = (
        np.random.default_rng(0).standard_normal((2, 300, 1)) + np.array([0, 1])[:, None, None]
    )
    expected = (
        wasserstein_distance(one[:, 0], other[:200, 0]) / np.concatenate([one, other[:200]]).std()
    )
    assert shifting.distance(one, other[:200]).sliced == pytest.approx(expected, abs=1e-3)


def test_embedding_drift_is_measured_exported_and_adapted(lakes):
    rng = np.random.default_rng(3)
    every = rng.permutation(blobs(rng, [300] * 4))
    baseline, same = with_vectors(lakes, every[:400]), with_vectors(lakes, every[400:800])
    options = {"vectors": "e", "ignore": ["text", "e"]}
    assert (
        lakes.drift(same, baseline, **options).summary["checks"]["embedding_drift"]["status"]
        == "pass"
    )
    moved = unit(every[800:] + 0.1)
    run = lakes.drift(with_vectors(lakes, moved), baseline, **options)
    metrics = run.metrics("embedding_drift")
    assert (run.summary["verdict"], metrics["distance_left"] < metrics["distance"] / 5) == (
        "fail",
        True,
    )
    adapter = np.load(run.lake / "runs" / run.summary["run_id"] / "adapter.npz")
    assert (moved @ adapter["matrix"] + adapter["offset"]).mean(axis=0) == pytest.approx(
        every[:400].mean(axis=0), abs=1e-4
    )
    assert ("drift_detected", True, {"feature": "embedding"}) in _of_checks(run.summary)
    lakes.curate(baseline, "lake", vectors="e")
    appended = lakes.curate(with_vectors(lakes, moved), "lake", vectors="e", append=True)
    assert appended.summary["checks"]["embedding_drift"]["status"] == "warn"


def test_without_the_extra_only_the_model_checks_are_refused(lakes):
    absent = ["torch", "faiss", "PIL", "transformers", "sentence_transformers"]
    hiding = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    site = lakes.file(hiding, "site/sitecustomize.py").parent
    job = ["curate", lakes.file(documents("a")), "--out", lakes.folder / "lake"]
    options = {"env": {"PYTHONPATH": str(site), "PATH": ""}}
    assert cli(*job, **options).returncode == 0
    done = cli(*job, "--semantic", **options)
    assert (done.returncode, "pip install '.[models]'" in done.stderr) == (2, True)


@pytest.mark.spark
def test_both_engines_judge_meaning_alike(lakes, spark, multilingual):
    rows = [
        chat(f"{prompt} {more}", answer)
        for prompt, answer in ANSWERS.items()
        for more in ("", "Please.", "Explain it.")
    ]
    source, items = lakes.file(rows), lakes.file([{"question": "为什么行星绕着太阳转？"}])
    ours, theirs = (
        lakes.curate(source, semantic=True, against=items, **own) for own in ({}, {"spark": spark})
    )
    found = [
        {
            name: own
            for name, own in contents(run.lake).items()
            if name in ("data", "findings", "coverage")
        }
        for run in (ours, theirs)
    ]
    assert found[0] == found[1]
    assert {"translated", "atypical"} <= {own["reason"] for own in ours.table("findings")}
