"""A model's tokenizer and chat template, from a folder or the Hugging Face Hub. No code of the
model's is run, and Transformers is not needed."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

from lakesieve.errors import InputError
from lakesieve.models import hub, templates
from lakesieve.models.templates import RefusalError
from lakesieve.models.word_cache import WordCache
from lakesieve.storage.places import Place

FILES = ("tokenizer*.json", "special_tokens_map.json", "generation_config.json", "chat_template.*")
# Transformers writes about 10^30 where a model states no length.
NO_LENGTH = 10**9
SAMPLES = (
    "Hello, world! It's 3.14159 or 1,234,567; naïve café.",
    "你好，请把“數據清洗”翻译成英文。🙂",
    "def f(x):\n\tif x  >= 10:\n        return {'a': [x]}\r\n",
)
Chat = list[dict[str, Any]]


@dataclass(frozen=True)
class Files:
    """All that a worker needs to load it."""

    name: str = field(compare=False)
    revision: str | None = field(compare=False)
    tokenizer: Place = field(compare=False)
    config: Mapping[str, Any] = field(compare=False)
    # Of the tokenizer's file and the config, which has the templates.
    sha256: str

    @property
    def loaded(self) -> "ChatTokenizer":
        return _loaded(self)


def fetched(name: str, template: str | None = None) -> Files:
    folder, revision = hub.snapshot(name, FILES)
    if not (file := folder / "tokenizer.json").is_file():
        raise InputError(
            f"{name} has no tokenizer.json: load it in Transformers, and `save_pretrained` it"
        )
    config = _json(folder / "special_tokens_map.json") | _json(folder / "tokenizer_config.json")
    stops = _json(folder / "generation_config.json").get("eos_token_id")
    config["stops"] = stops if isinstance(stops, list) else [stops] * (stops is not None)
    own = config.get("chat_template") or _json(folder / "chat_template.json").get("chat_template")
    if template or (folder / "chat_template.jinja").is_file():
        own = _text(Path(template or folder / "chat_template.jinja"))
    if template and not str(own).strip():
        raise InputError(f"{template} is empty")
    named = {t["name"]: t["template"] for t in own} if isinstance(own, list) else {"default": own}
    config["chat_template"] = named
    digest = hashlib.sha256(file.read_bytes() + json.dumps(config, sort_keys=True).encode())
    return Files(name, revision, file, config, digest.hexdigest())


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {error}") from None


def _json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_text(file))) if file.is_file() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not a JSON object: {error}") from None


@lru_cache(4)
def _loaded(files: Files) -> "ChatTokenizer":
    return ChatTokenizer(files)


class ChatTokenizer:
    def __init__(self, files: Files) -> None:
        self.files, config = files, files.config
        self.tokenizer = _tokenizer(files)
        self._words = WordCache(self.tokenizer)
        self.names = {
            key: own["content"] if isinstance(own, dict) else own
            for key, own in config.items()
            if key.endswith("_token") and isinstance(own, str | dict)
        }
        self._renders = {n: templates.compiled(t) for n, t in config["chat_template"].items() if t}
        bos, eos = (
            self.tokenizer.token_to_id(self.names.get(f"{n}_token", "")) for n in ("bos", "eos")
        )
        self.bos, self.stops = bos, {n for n in (*config["stops"], eos) if n is not None}
        plain, framed = (
            self.tokenizer.encode("a", add_special_tokens=own).ids for own in (False, True)
        )
        self.adds_bos = config.get("add_bos_token", framed[0] == bos != plain[0])
        # GPT-2 and its heirs name a BOS that is only their EOS, and never start with it.
        is_own = bos is not None and bos not in self.stops and "add_bos_token" not in config
        self.needs_bos = bool(self.adds_bos or is_own)
        length = config.get("model_max_length")
        self.max_length = int(length) if length and length < NO_LENGTH else None
        added = self.tokenizer.get_added_tokens_decoder().values()
        special = {own.content for own in added if own.special} | {*self.names.values()}
        self.special = _any_of(special)
        self._cuts = _any_of(_cutting(added))

    @property
    def has_template(self) -> bool:
        return "default" in self._renders

    def render(self, chat: Chat, tools: list[Any], is_prompt: bool) -> str:
        name = "tool_use" if tools and "tool_use" in self._renders else "default"
        given = {"messages": chat, "tools": tools or None, "documents": None}
        return self._renders[name](self.names | given | {"add_generation_prompt": is_prompt})

    def ids(self, texts: Iterable[str]) -> list[list[int]]:
        """A tokenizer starts afresh at each added token, so what texts share is tokenized once."""
        cut = [self._pieces(text) for text in texts]
        distinct = [*dict.fromkeys(chain.from_iterable(cut))]
        known = dict(zip(distinct, self._words.ids(distinct), strict=True))
        return [[*chain.from_iterable(map(known.__getitem__, pieces))] for pieces in cut]

    def _pieces(self, text: str) -> list[str]:
        first, *rest = self._cuts.split(text)
        return [first, *map(str.__add__, rest[::2], rest[1::2])]

    def fingerprint(self) -> dict[str, Any]:
        """The sample texts are fixed, so that no row's text is stored as ids."""
        texts = [*SAMPLES]
        chat = [
            {"role": r, "content": t} for r, t in zip(("user", "assistant"), SAMPLES, strict=False)
        ]
        try:
            texts += [self.render(chat, [], False)] if self.has_template else []
        except RefusalError:
            texts.append("")
        samples = [{"text": t, "ids": ids} for t, ids in zip(texts, self.ids(texts), strict=True)]
        about = {"tokenizer": self.files.name, "revision": self.files.revision}
        vocabulary = json.dumps(sorted(self.tokenizer.get_vocab().items())).encode()
        return about | {"vocabulary": hashlib.sha256(vocabulary).hexdigest(), "samples": samples}


def change(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Between two fingerprints."""
    if before["samples"] != now["samples"]:
        is_template = before["samples"][: len(SAMPLES)] == now["samples"][: len(SAMPLES)]
        what = "gives a sample chat other ids" if is_template else "gives sample texts other ids"
    elif before["vocabulary"] != now["vocabulary"]:
        what = "has another vocabulary"
    else:
        return None
    return f"the tokenizer has changed: {now['tokenizer']} {what} than {before['tokenizer']} did"


def _tokenizer(files: Files) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(files.tokenizer.read_bytes())
    except ValueError as error:
        raise InputError(f"cannot read the tokenizer of {files.name}: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    held = {own.content for own in tokenizer.get_added_tokens_decoder().values()}
    stated = sorted(files.config.get("added_tokens_decoder", {}).items(), key=lambda n: int(n[0]))
    tokenizer.add_tokens([AddedToken(**own) for _, own in stated if own["content"] not in held])
    return tokenizer


def _cutting(added: Iterable[AddedToken]) -> set[str]:
    """The tokens that are found whatever stands before them."""
    tokens = [*added]
    inside = "\0".join(own.content[1:] for own in tokens)
    is_plain = (own for own in tokens if not (own.lstrip or own.normalized or own.single_word))
    return {own.content for own in is_plain if own.special and own.content[0] not in inside}


def _any_of(texts: set[str]) -> re.Pattern[str]:
    longest_first = sorted(filter(None, texts), key=lambda text: (-len(text), text))
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
