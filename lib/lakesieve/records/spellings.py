"""What the spelling of labels tells: that two are probably one, or that one is several."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

BLANK = r"^\s*(?:NaN)?\s*$"
# A list or an object, as JSON, Python or NumPy writes it.
SEVERAL = r"""(?i)^(?:\[\]$|\{["']|\[ *(?:["'].*["']|[\d.]+|true|false)[, ] *["'\dtf])"""


def spelt_alike(labels: Iterable[str]) -> list[list[str]]:
    alike = defaultdict(list)
    for label in sorted(labels):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".。 ")
        plain = re.sub(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2", plain)
        alike[re.sub(r"[\s_]+", "", plain)].append(label)
    return [own for own in alike.values() if len(own) > 1]


def warnings(alike: Iterable[list[str]]) -> list[str]:
    spellings = (" and ".join(map(repr, own[:3])) for own in alike)
    return [f"the labels {own} differ only in case, spacing or punctuation" for own in spellings]
