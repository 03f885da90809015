"""Texts as unit vectors, by any model that sentence-transformers loads."""

from pathlib import Path
from typing import Any

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import unit
from lakesieve.models import neural
from lakesieve.models.neural import Model

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _load(folder: str) -> Any:
    from sentence_transformers import SentenceTransformer

    if not Path(folder, "modules.json").is_file():
        raise ValueError("it is not a sentence-transformers model")
    options = {"model_kwargs": {"use_safetensors": True}, "trust_remote_code": False}
    return SentenceTransformer(folder, device=neural.device(), **options).eval()


def encoded(model: Model, texts: list[str]) -> Array:
    """A long text is the mean of its pieces, each weighted by its length."""
    with model.using(_load) as network:
        prompt = network.prompts.get(network.default_prompt_name) or ""
        spoken = [prompt + text for text in texts]
        pieces, owners = neural.in_pieces(network.tokenizer, spoken, network.max_seq_length)
        found = None
        for places, inputs in neural.batches(pieces, network.tokenizer):
            sizes = inputs["attention_mask"].sum(dim=1).cpu().numpy()
            vectors = unit(network(inputs)["sentence_embedding"].float().cpu().numpy())
            found = (
                np.zeros((len(owners), vectors.shape[1]), np.float32) if found is None else found
            )
            found[places] = vectors * sizes[:, None]
    assert found is not None
    return unit(np.add.reduceat(found, np.flatnonzero(np.diff(owners, prepend=-1))))
