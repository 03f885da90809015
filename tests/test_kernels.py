import random
import unicodedata
from itertools import pairwise

import numpy as np
import oracle
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lakesieve.checks.clean import FIXES
from lakesieve.kernels.buffers import frozen, offsets_of
from lakesieve.kernels.cleaning import may_need_cleaning
from lakesieve.kernels.components import components
from lakesieve.kernels.digests import hex_text, row_digests
from lakesieve.kernels.directory import first_entry
from lakesieve.kernels.jit import mixed
from lakesieve.kernels.matches import Rules, first_matches
from lakesieve.kernels.set_index import Sets
from lakesieve.kernels.sketches import band_keys, banding
from lakesieve.kernels.tokens import tokenize


def tokens(text):
    return tokenize(pa.array([text])).hashes.tolist()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello,   World!", "hello world"),
        ("2+2=4", "2 + 2 = 4."),
        ("5kg", "5 kg"),
        ("don't", "DON’T"),
        ("你好，世界。", "你 好 世界"),
        ("ＡＢＣ１２３", "abc123"),
        ("Straße", "STRASSE"),
        ("café が", unicodedata.normalize("NFD", "CAFÉ が")),
        ("zero\u200bwidth", "zerowidth"),
        ("It is 4!", "it is 4."),
        ("“Note: wait...”", "note wait"),
    ],
)
def test_case_spacing_and_punctuation_do_not_matter(one, other):
    assert tokens(one) == tokens(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2+2", "2*2"),
        ("3.14", "314"),
        ("3.14", "3 14"),
        (".5", "5"),
        ("-5", "5"),
        ("x²", "x2"),
        ("a != b", "a = b"),
        ("if (!done)", "if (done)"),
        ("What is 5!?", "What is 5?"),
        ("x[1:]", "x[:1]"),
        ("(2+3)*4", "2+3*4"),
        ("f'(x)", "f(x)"),
        ("$5", "€5"),
        ("?", "..."),
        ("👍", "👎"),
        ("𠀀", "𠀁"),
    ],
)
def test_numbers_and_operators_matter(one, other):
    assert tokens(one) != tokens(other)


@given(st.text("ab Z09.,+-(你好\n", min_size=1).filter(oracle.tokens))
def test_tokens_agree_with_the_oracle(text):
    assert tokens(text) == [token for word in oracle.tokens(text) for token in tokens(word)]
    assert len(tokens(text)) == len(oracle.tokens(text))


@given(st.lists(st.none() | st.text()), st.integers(0, 3))
def test_a_text_is_tokenized_alike_in_any_batch(texts, start):
    hashes, offsets = tokenize(pa.array(texts, pa.string())[start:])
    each = [hashes[start:end].tolist() for start, end in pairwise(offsets)]
    assert each == [tokens(text or "") for text in texts[start:]]


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
@pytest.mark.parametrize("union", [20, 400])
def test_bands_find_pairs_exactly_at_the_threshold(threshold, union):
    pairs, shared = 4000, round(threshold * union)
    members = np.random.default_rng(1).integers(0, 2**64, (pairs, union), np.uint64)
    half = shared + (union - shared) // 2
    sides = members[:, :half], np.hstack([members[:, :shared], members[:, half:]])
    one, other = (
        band_keys(frozen(s.ravel()), offsets_of(np.full(pairs, s.shape[1])), banding(threshold))[0]
        for s in sides
    )
    assert (one == other).any(axis=1).mean() >= 0.995


PART = st.frozensets(st.integers(0, 11), max_size=10)


@given(
    st.lists(st.tuples(PART, st.sampled_from([frozenset(), frozenset({1})]), PART), max_size=25),
    st.sampled_from([0.2, 0.5, 0.6, 0.8, 1.0]),
    st.integers(1, 12),
)
def test_matching_equals_comparing_every_pair(rows, threshold, leeway):
    def similarity(a, b):
        if max(len(a[0] - b[0]), len(b[0] - a[0])) > leeway:
            return 0
        return min(len(x & y) / len(x | y) if x | y else 1 for x, y in zip(a, b, strict=True))

    expected = []
    for row in rows:
        kept = (n for n, match in enumerate(expected) if match < 0)
        expected.append(next((n for n in kept if similarity(row, rows[n]) >= threshold), -1))

    parts = [[m + 100 * at for m in part] for row in rows for at, part in enumerate((*row, ()))]
    members = mixed(np.array([m + 1 for part in parts for m in part], np.uint64))
    sets = Sets(frozen(members), offsets_of(np.array([len(part) for part in parts], np.int64)))
    unpinned, leeways = frozen(np.zeros(len(rows), bool)), frozen(np.full(len(rows), leeway))
    order, starts = frozen(np.arange(len(rows))), frozen(np.array([0, len(rows)]))
    matches, _ = first_matches(sets, order, starts, Rules(threshold, False, unpinned, leeways))
    assert matches.tolist() == expected


def test_components_agree_with_merging_sets():
    rng = random.Random(1)
    edges = [(rng.randrange(900) << 40, rng.randrange(900) << 40) for _ in range(500)]
    sets = {node: {node} for edge in edges for node in edge}
    for a, b in edges:
        sets |= dict.fromkeys(merged := sets[a] | sets[b], merged)
    nodes, labels = components(*np.array(edges).T)
    assert dict(zip(nodes, labels, strict=True)) == {node: min(s) for node, s in sets.items()}


def test_row_ids_never_change():
    batch = pa.record_batch({"text": ["héllo, world"], "n": [7], "tags": [["a", "b"]], "x": [0.5]})
    assert hex_text(row_digests(batch)).to_pylist() == ["f4d624061ed9de18b11dd14d1233c23f"]


def test_digests_tell_nested_values_apart():
    values = [None, [], [None], [[]], [["a"]], [["a", "b"]], [["b", "a"]], [["a"], ["b"]], [["ab"]]]
    ids = hex_text(row_digests(pa.record_batch({"v": values * 2}))).to_pylist()
    assert len(set(ids)) == len(values)
    assert ids[: len(values)] == ids[len(values) :]


def test_the_quick_scan_misses_no_character_that_cleaning_changes():
    codes = [code for code in range(0x30000) if not 0xD800 <= code < 0xE000]
    pairs = [unicodedata.normalize("NFD", chr(code)) for code in codes]
    texts = [f"a{chr(code)}b" for code in codes] + [pair for pair in pairs if len(pair) > 1]
    passed = [texts[at] for at in np.flatnonzero(~may_need_cleaning(pa.array(texts)))]
    assert len(passed) > 100_000
    assert all(fix(joined := " ".join(passed)) == joined for fix in FIXES.values())


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 3), min_size=1, max_size=300))
def test_the_first_entry_of_a_key_is_where_bisection_finds_it(values):
    keys = frozen(np.sort(np.array(values, np.uint64)))
    assert [first_entry(keys, key) for key in keys] == np.searchsorted(keys, keys).tolist()
