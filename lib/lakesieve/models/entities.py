"""Named entities, from a Hugging Face token classifier."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.models import neural
from lakesieve.models.neural import Model
from lakesieve.privacy.names import Entity

# Pieces of a long text overlap, so that no name is cut in two in all of them.
OVERLAP = 32


def _load(folder: str) -> tuple[Any, Any]:
    from transformers import AutoModelForTokenClassification

    return neural.tokenizer_of(folder), neural.with_head(AutoModelForTokenClassification, folder)


@dataclass(frozen=True)
class TokenClassifier:
    model: Model

    def entities(self, texts: list[str]) -> list[list[Entity]]:
        found: list[set[Entity]] = [set() for _ in texts]
        with self.model.using(_load) as (tokenizer, network):
            length = neural.longest(tokenizer, network)
            encoded, owners = neural.in_pieces(
                tokenizer, texts, length, stride=min(OVERLAP, length // 4)
            )
            for places, inputs in neural.batches(encoded, tokenizer):
                chances = network(**inputs).logits.softmax(dim=-1).cpu().numpy()
                for place, own in zip(places.tolist(), chances, strict=True):
                    words = _words(encoded.encodings[place], own, network.config.id2label)
                    found[owners[place]].update(_joined(words))
        return [*map(sorted, found)]


def _words(encoding: Any, chances: Array, labels: dict[int, str]) -> Iterator[tuple[int, int, str]]:
    """A word takes the label of its first token, which is what such models are trained on."""
    spans: dict[int, tuple[int, int, str]] = {}
    for word, (start, end), best in zip(
        encoding.word_ids, encoding.offsets, np.argmax(chances, axis=1), strict=False
    ):
        if word is not None:
            first, _, label = spans.get(word, (start, end, labels[best]))
            spans[word] = first, end, label
    return iter(spans.values())


def _joined(words: Iterator[tuple[int, int, str]]) -> list[Entity]:
    found: list[Entity] = []
    is_open = False
    for start, end, tag in words:
        mark, _, label = tag.rpartition("-") if tag[1:2] == "-" else ("I", "", tag)
        if is_open and label == found[-1].label and (mark not in "BS" or start == found[-1].end):
            found[-1] = found[-1]._replace(end=end)
        elif label != "O":
            found.append(Entity(start, end, label))
        is_open = label != "O"
    return found
