"""Tokenizing each distinct word once, for the tokenizers that this gives the same ids."""

import re
import string
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from lakesieve.kernels.buffers import as_numpy, blobs, byte_spans, offsets_of

# Text is cut before a space that has one of these on each side.
BESIDE = string.ascii_letters + string.digits + ".,;:"
IS_BESIDE = np.isin(np.arange(256), np.frombuffer(BESIDE.encode(), np.uint8))
# Byte-level vocabularies write a space as Ġ, and SentencePiece's as ▁.
SPANNING = re.compile(rf"[{BESIDE}][ Ġ▁]")
PROBE = "So it is, 12 345. Yes : A b"
MOST_WORDS, LONGEST_WORD, CHECKED_TEXTS = 300_000, 40, 4


class WordCache:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._known = tokenizer, dict[str, list[int]]()
        is_spanned = SPANNING.search("\0".join(tokenizer.get_vocab()))
        self._cuts = not is_spanned and self._by_words([PROBE]) == self._whole([PROBE])

    def ids(self, texts: list[str]) -> list[list[int]]:
        """A few texts of each batch are also tokenized whole, in case the rules were not enough."""
        if self._cuts and texts:
            found, step = self._by_words(texts), len(texts) // CHECKED_TEXTS + 1
            if found[::step] == self._whole(texts[::step]):
                return found
            self._cuts = False
        return self._whole(texts)

    def _whole(self, texts: list[str]) -> list[list[int]]:
        return [
            own.ids for own in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ]

    def _by_words(self, texts: list[str]) -> list[list[int]]:
        data, bounds = byte_spans(pa.array(texts, pa.string()))
        spaces = np.flatnonzero(data[1 : bounds[-1] - 1] == ord(" ")) + 1
        cuts = spaces[IS_BESIDE[data[spaces - 1]] & IS_BESIDE[data[spaces + 1]]]
        starts = np.sort(np.concatenate([bounds, cuts]), kind="stable")
        words = blobs(data, starts).view(pa.string()).dictionary_encode()
        each = self._of_words(words.dictionary.to_pylist())
        flat = pa.array(np.fromiter(chain.from_iterable(each), np.int64))
        ends = offsets_of(np.fromiter(map(len, each), np.int64))
        lists = pa.LargeListArray.from_arrays(ends, flat).take(words.indices)
        ids, places = (
            as_numpy(lists.flatten()),
            as_numpy(lists.offsets)[np.searchsorted(starts, bounds)],
        )
        return [ids[start:end].tolist() for start, end in pairwise(places.tolist())]

    def _of_words(self, words: list[str]) -> list[list[int]]:
        known = self._known = self._known if len(self._known) < MOST_WORDS else {}
        missing = [word for word in words if word not in known]
        new = dict(zip(missing, self._whole(missing), strict=True))
        known.update({word: ids for word, ids in new.items() if len(word) <= LONGEST_WORD})
        return [new[word] if word in new else known[word] for word in words]
