"""Similarity by the plainest means, from the manual and none of the product's code."""

import hashlib
import random
import re
from collections import defaultdict

TOKEN = re.compile(
    r"""
    (?:(?<![a-z\d.])\.)?\d+(?:\.\d+)*          # a number
    | [\u3400-\u9fff]                       # an ideograph
    | [^\W\d_\u3400-\u9fff]+(?:'[a-z]+)*    # a word
    | (?<=\d):(?=\d)                        # a time or ratio
    | [-+*/=<>%&|^~@\#$\\_()\[\]{}]         # an operator
    """,
    re.VERBOSE,
)


def tokens(text):
    return [token.replace("'", "") for token in TOKEN.findall(text.lower())]


def shingles(text):
    own = tokens(text)
    return {tuple(own[at : at + 5]) for at in range(max(len(own) - 4, 1))}


def similar_pairs(texts, least):
    """The exact Jaccard similarity of each (later, earlier) pair that reaches `least`."""
    sets, holders, pairs = [shingles(text) for text in texts], defaultdict(list), {}
    for row, own in enumerate(sets):
        shared = defaultdict(int)
        for shingle in own:
            for other in holders[shingle]:
                shared[other] += 1
            holders[shingle].append(row)
        for other, both in shared.items():
            if (similarity := both / (len(own) + len(sets[other]) - both)) >= least:
                pairs[row, other] = similarity
    return pairs


def words(rng, count):
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(count)]


def prose(seed, count=120):
    return " ".join(words(random.Random(seed), count))


def families(seed, count):
    """English-like and Chinese documents, each a light or heavy edit of another of its family."""
    rng, texts = random.Random(seed), []
    while len(texts) < count:
        chinese = rng.random() < 0.3
        ideographs = lambda n: [chr(rng.randrange(0x4E00, 0x9FA0)) for _ in range(n)]  # noqa: E731
        fresh = ideographs if chinese else lambda n: words(rng, n)
        family = [fresh(rng.choice([8, 30, 100, 400]))]
        for _ in range(rng.randrange(8)):
            copy = list(rng.choice(family))
            for _ in range(
                int(len(copy) * rng.choice([0, 0.003, 0.01, 0.03, 0.06]) + rng.random())
            ):
                at = rng.randrange(len(copy))
                copy[at : at + rng.randrange(2)] = fresh(1)
            family.append(copy + fresh(rng.randrange(3)))
        texts += [("" if chinese else " ").join(member) for member in family]
    rng.shuffle(texts)
    return texts


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
