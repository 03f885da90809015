import json
import re
from types import SimpleNamespace

import pytest
from lakes import SHARED, chat, documents
from lakesieve import InputError
from lakesieve.meaning import spark_nlp
from lakesieve.models.entities import TokenClassifier
from lakesieve.models.neural import Model
from lakesieve.privacy import names
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType
from test_forget import traces
from tiny_models import from_hub

NER = "dslim/bert-base-NER"


def test_names_and_addresses_get_consistent_placeholders_and_are_nowhere_in_the_lake(lakes):
    rows = [
        chat(
            "I am Marta Kowalczyk, of 14 Elmhurst Road, Leeds. Is John Okafor in Paris?",
            "Yes, Marta. John Okafor is there.",
        ),
        {
            "text": "The weather was mild. " * 150 + "Then Marta Kowalczyk left.",
            "author": "John Okafor",
            "file": "MARTA_kowalczyk.pdf",
            "owner": "okafor",
        },
    ]
    source = lakes.file(
        "".join(json.dumps(own) + "\n" for own in rows * 2) + '{"text": "Marta Kowalczyk\n'
    )
    run = lakes.curate(source, names=from_hub(NER))
    assert run.records[0] == chat(
        "I am [PERSON_1], of [ADDRESS_1]. Is [PERSON_2] in Paris?",
        "Yes, [PERSON_1]. [PERSON_2] is there.",
    )
    assert traces(run.lake, ["marta", "kowalczyk", "okafor", "elmhurst"]) == set()
    assert run.summary["checks"]["redact"]["details"]["revision"]
    assert lakes.curate(run.lake, names=NER).metrics("redact")["edits"] == 0
    with pytest.raises(InputError, match="redacted with other settings"):
        lakes.curate(source, run.lake)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_people_in_the_labelled_sentences():
    rows = [*map(json.loads, (SHARED / "pii/synthetic_spans.jsonl").read_bytes().splitlines())]
    texts = [own["text"] for own in rows]
    found = [
        *map(names.found_in, texts, TokenClassifier(Model.located(from_hub(NER))).entities(texts))
    ]
    for kind, label in (("address", "STREET_ADDRESS"), ("person", "PERSON")):
        ours = {(n, f.start, f.end) for n, own in enumerate(found) for f in own if f.kind == kind}
        true = {
            (n, s["start"], s["end"])
            for n, own in enumerate(rows)
            for s in own["spans"]
            if s["type"] == label
        }
        touched = sum(any(n == m and a < d and c < b for m, c, d in ours) for n, a, b in true)
        f1 = 2 * len(ours & true) / (len(ours) + len(true))
        print(f"{kind}: exact F1 {f1:.3f}; {touched} of {len(true)} touched by {len(ours)} finds")
    assert f1 >= 0.87


def test_spark_nlp_is_refused_where_there_is_no_jvm(lakes):
    with pytest.raises(InputError, match="use spark-submit --packages"):
        lakes.curate(documents("a"), redact={"names": "pipeline", "names_provider": "spark-nlp"})


@pytest.mark.spark
def test_a_pipelines_chunks_are_redacted(lakes, spark, monkeypatch):
    """The pipeline is a stand-in that gives Spark NLP's own type, with places in UTF-16."""
    from sparknlp.annotation import Annotation

    def chunks(text):
        def place(at):
            return len(text[:at].encode("utf-16-le")) // 2

        found = re.finditer("Marta Kowalczyk|王小明", text)
        return [
            ("chunk", place(own.start()), place(own.end()) - 1, own[0], {"entity": "PER"}, [])
            for own in found
        ]

    def transform(frame):
        found = F.udf(chunks, ArrayType(Annotation.dataType()))("sentence")
        return frame.select("*", found.alias("names", metadata={"annotatorType": "chunk"}))

    assembler = SimpleNamespace(getOrDefault={"inputCol": "sentence"}.get)
    monkeypatch.setattr(
        spark_nlp, "_pipeline", lambda *_: SimpleNamespace(stages=[assembler], transform=transform)
    )
    sources = [
        lakes.file(documents("🙂🙂 Marta Kowalczyk is here.", "No One")),
        spark.createDataFrame([["我叫王小明。"]], "text string"),
    ]
    run = lakes.curate(
        sources, spark=spark, redact={"names": "pipeline", "names_provider": "spark-nlp"}
    )
    assert {own["text"] for own in run.data} == {
        "🙂🙂 [PERSON_1] is here.",
        "No One",
        "我叫[PERSON_1]。",
    }


def test_scores_and_roads_are_no_addresses_and_labels_stay_apart(lakes):
    texts = ["It ended Leeds 3, Liverpool 1.", "We drove on Highway 101 to Apollo 11, NASA said."]
    rows = [
        {"text": text, "by": name}
        for text, name in zip(texts, ["Ann Smith", "John Brown"], strict=True)
    ]
    run = lakes.curate(rows, label="by", names=from_hub(NER))
    assert [own["text"] for own in run.data] == texts
    assert len({own["by"] for own in run.data} - {"Ann Smith", "John Brown"}) == 2
