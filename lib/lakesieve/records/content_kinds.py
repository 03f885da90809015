"""Whether a row is prose, code or maths."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels import text_counts as counted
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.records.content import Content, Role

KINDS = pa.array(["prose", "code", "maths"])
PROSE, CODE, MATHS = range(3)
CODE_SIGNS = "(?m)" + "|".join(
    [
        r"```",
        r"\b(?:def|function|func|fn|void) \w*\(",
        r"^\s*(?:import [\w.]+(?: as \w+)?;?$|from [\w.]+ import |#include ?[<\"]|#!/)",
        r"^\s*(?:(?:const|let|var) )?[A-Za-z_][\w.]* ?= ?(?:[\"'\[{]|\w+[.(][\w\"')])",
        r"\w\((?:[\"'][^\n]{0,80}|\w+=[^\n]{0,80})?\)|\w\.\w+\(\w",
        r"\bSELECT [^\n]{1,200}\sFROM ",
        r"\b(?:INSERT INTO|CREATE TABLE|DELETE FROM|UPDATE \w+\sSET)\b",
        r"</[a-z]\w{0,9}>",
        r"^\s*(?:\$ )?(?:curl|sudo|ssh|wget|pip|git|export) [-\w]",
        r"[{;]\n\s*\}",
    ]
)
# A sign of code makes this many characters around it code.
REACH = 1500


def kinds_of(content: Content, counts: Array) -> Array:
    """`counts` are each text's `text_counts`."""
    said = np.isin(content.roles, (Role.DOCUMENT, Role.USER, Role.ASSISTANT))
    signed = matching(content.texts, CODE_SIGNS, said)
    signs = np.zeros(len(said))
    signs[signed] = as_numpy(pc.count_substring_regex(content.texts.filter(signed), CODE_SIGNS))
    size, digits, operators = (
        content.total(counts[:, figure] * said)
        for figure in (counted.CHARACTERS, counted.DIGITS, counted.MATHS)
    )
    code = content.total(signs) * REACH >= np.maximum(size, 1)
    maths = (digits >= 2) & (operators * 150 >= size) & ((digits + operators) * 16 >= size)
    return np.select([code, maths], [CODE, MATHS], PROSE)
