"""Models that look at pictures: CLIP and its kin, and those that write captions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import unit
from lakesieve.models import encoder, neural
from lakesieve.models.neural import Model
from lakesieve.records.images import decoded

AT_ONCE, CAPTION_TOKENS = 16, 40


def _loaded(folder: str, kind: Any) -> tuple[Any, Any, Any]:
    from transformers import AutoImageProcessor

    pictures = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return pictures, neural.tokenizer_of(folder), neural.with_head(kind, folder)


def _clip(folder: str) -> tuple[Any, Any, Any]:
    from transformers import AutoModelForZeroShotImageClassification

    return _loaded(folder, AutoModelForZeroShotImageClassification)


def _captioner(folder: str) -> tuple[Any, Any, Any]:
    from transformers import AutoModelForImageTextToText

    return _loaded(folder, AutoModelForImageTextToText)


def _pixels(processor: Any, files: list[bytes]) -> Iterator[Any]:
    for at in range(0, len(files), AT_ONCE):
        pictures = [decoded(own).image for own in files[at : at + AT_ONCE]]
        yield processor(images=pictures, return_tensors="pt")["pixel_values"].to(neural.device())


def picture_vectors(model: Model, files: list[bytes]) -> tuple[Array, None]:
    with model.using(_clip) as (processor, _, network):
        found = [
            network.get_image_features(pixel_values=own).pooler_output.cpu().numpy()
            for own in _pixels(processor, files)
        ]
    return unit(np.concatenate(found)), None


def text_vectors(model: Model, texts: list[str]) -> tuple[Array, None]:
    with model.using(_clip) as (_, tokenizer, network):
        length = network.config.text_config.max_position_embeddings
        encoded = tokenizer(texts, truncation=True, max_length=length)
        found = np.zeros((len(texts), network.config.projection_dim), np.float32)
        for places, inputs in neural.batches(encoded, tokenizer, ["input_ids"]):
            found[places] = network.get_text_features(**inputs).pooler_output.cpu().numpy()
    return unit(found), None


def captions(model: Model, embedding: Model, files: list[bytes]) -> tuple[Array, list[str]]:
    """With their vectors."""
    texts: list[str] = []
    with model.using(_captioner) as (processor, tokenizer, network):
        for own in _pixels(processor, files):
            ids = network.generate(pixel_values=own, max_new_tokens=CAPTION_TOKENS, do_sample=False)
            texts += map(str.strip, tokenizer.batch_decode(ids, skip_special_tokens=True))
    return encoder.encoded(embedding, texts), texts
