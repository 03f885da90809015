"""A text's language, by Compact Language Detector 2, whose tables are inside its wheel."""

import re

import pycld2

UNKNOWN = "und"
SAMPLE_BYTES = 512
# CLD2 refuses control characters and non-characters.
REFUSED = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff\U0001fffe-\U0001ffff]"
)
RENAMED = {"un": UNKNOWN, "xx": UNKNOWN, "xxx": UNKNOWN, "iw": "he", "jw": "jv"}


def language_of(sample: str) -> tuple[str, float]:
    """An ISO 639 code, and the share of the sample in that language: halved for a guess."""
    try:
        sure, _, found = pycld2.detect(sample, isPlainText=True)
    except pycld2.error:
        cleaned = REFUSED.sub(" ", sample)
        return language_of(cleaned) if cleaned != sample else (UNKNOWN, 0.0)
    if found[0][1] == "un":
        sure, found = False, pycld2.detect(sample, isPlainText=True, bestEffort=True)[2]
    return _code(found[0][1]), found[0][2] / (100 if sure else 200)


def known_languages() -> set[str]:
    return {_code(code) for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}


def _code(code: str) -> str:
    plain = code.partition("-")[0]
    return RENAMED.get(plain, plain)
