"""Neural models: finding one, loading it once in each process, and feeding it batches.

Torch is imported only by a process that has something to compute.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.models import hub

Loaded = TypeVar("Loaded")
# Pickled weights can run code, so only safetensors are fetched or loaded.
FILES = ("*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors", "?_*/*.safetensors")
SAFE: dict[str, Any] = {"trust_remote_code": False, "use_safetensors": True}
TOKENS_ON_CPU, TOKENS_ON_GPU, LONGEST = 2048, 32_768, 512
_lock = threading.RLock()
_loaded: dict[tuple[Any, ...], Any] = {}


def require_extra(what: str, extra: str = "models") -> None:
    needed = {"models": ("sentence_transformers", "faiss", "PIL"), "nlp": ("sparknlp",)}[extra]
    if not all(map(find_spec, needed)):
        raise InputError(
            f"{what} needs the `{extra}` extra: pip install '.[{extra}]' in lakesieve's folder"
        )


@dataclass(frozen=True)
class Model:
    """A folder, or a name on the Hub. A folder's revision is a hash of its files."""

    name: str
    revision: str
    is_folder: bool

    @classmethod
    def located(cls, name: str) -> "Model":
        require_extra(f"the model {name}")
        folder, revision = hub.snapshot(name, FILES)
        if not any(folder.rglob("*.safetensors")):
            raise InputError(f"{name} has no weights in safetensors, the only kind that is loaded")
        if revision:
            return cls(name.partition("@")[0], revision, False)
        return cls(str(folder), _hash_of(folder), True)

    @property
    def folder(self) -> str:
        name = self.name if self.is_folder else f"{self.name}@{self.revision}"
        return str(hub.snapshot(name, FILES)[0])

    def described(self) -> dict[str, str]:
        return {"model": self.name, "revision": self.revision}

    @contextmanager
    def using(self, load: Callable[[str], Loaded]) -> Iterator[Loaded]:
        """One call at a time: each already takes every core that its process has."""
        with _lock:
            import torch

            if (key := (self, load.__module__, load.__qualname__)) not in _loaded:
                _loaded[key] = self._load(load)
            with torch.inference_mode():
                yield _loaded[key]

    def _load(self, load: Callable[[str], Loaded]) -> Loaded:
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            return load(self.folder)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"cannot load {self.name}: {str(error).splitlines()[0]}") from None


def _hash_of(folder: Path) -> str:
    digest = xxhash.xxh3_128()
    for file in sorted(
        {own for pattern in (*FILES[:4], "*.safetensors") for own in folder.rglob(pattern)}
    ):
        with file.open("rb") as opened:
            while block := opened.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()


def device() -> str:
    import torch

    own = torch.accelerator.current_accelerator(check_available=True)
    return os.environ.get("LAKESIEVE_DEVICE") or (own.type if own else "cpu")


def with_head(kind: Any, folder: str) -> Any:
    """Transformers would make up the weights of a head that the model lacks."""
    network, loading = kind.from_pretrained(
        folder, output_loading_info=True, dtype="float32", **SAFE
    )
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"it is another kind of model, with no {missing[0]}")
    return network.to(device()).eval()


def tokenizer_of(folder: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def longest(tokenizer: Any, network: Any, most: int = LONGEST) -> int:
    return min(
        tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", most), most
    )


def batches(
    encoded: Any, tokenizer: Any, names: Sequence[str] = ("input_ids", "token_type_ids")
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """Places and inputs. Pieces of like length go together, so that little is padding."""
    import torch

    sizes = np.fromiter(map(len, encoded["input_ids"]), np.int64)
    order, start = np.argsort(-sizes, kind="stable"), 0
    budget = TOKENS_ON_CPU if device() == "cpu" else TOKENS_ON_GPU
    while start < len(order) and (width := sizes[order[start]]):
        places = order[start : start + max(budget // width, 1)]
        places, start = places[sizes[places] > 0], start + len(places)
        mask = np.arange(width) < sizes[places, None]
        inputs = {"attention_mask": mask.astype(np.int64)}
        for name in (name for name in names if name in encoded):
            inputs[name] = np.full(
                mask.shape, (tokenizer.pad_token_id or 0) * (name == "input_ids")
            )
            inputs[name][mask] = np.concatenate([encoded[name][at] for at in places])
        yield places, {name: torch.from_numpy(own).to(device()) for name, own in inputs.items()}


def in_pieces(tokenizer: Any, texts: list[str], length: int, **more: Any) -> tuple[Any, Array]:
    """Nothing is cut off. With the text that each piece is of."""
    encoded = tokenizer(
        texts, truncation=True, max_length=length, return_overflowing_tokens=True, **more
    )
    return encoded, np.array(encoded["overflow_to_sample_mapping"])
