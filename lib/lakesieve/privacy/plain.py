"""Text as a reader sees it, so that an escape or an invisible character hides nothing."""

import html
import re
from bisect import bisect_right
from urllib.parse import unquote

# JSON that is nested in JSON doubles its backslashes.
DISGUISED = re.compile(
    r"\\{1,8}(?:u[0-9a-fA-F]{4}|[nrt\"/])|&#[0-9]{2,3};|&#x[0-9a-fA-F]{2};|&commat;|%40|%2[0B]"
    r"|[\x00-\x08\x0e-\x1f\x7f-\x9f\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]"
    r"|[\u00a0\u2009\u202f\u2010-\u2013（）＋－．０-９＠Ａ-Ｚａ-ｚ]"
)
TRIGGER = (
    r"\\u00[2-7]|&#|&commat|%40"
    r"|[\x00-\x08\x0e-\x1f\x7f-\x{9f}\x{ad}\x{200b}-\x{200f}\x{202a}-\x{202e}\x{2060}\x{feff}]"
)
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Plain:
    def __init__(self, original: str) -> None:
        pieces, at, size = [], 0, 0
        # After each change of length: the place in the plain text, and how far behind it is.
        self._places, self._lags = [0], [0]
        for match in DISGUISED.finditer(original):
            char = _revealed(match[0])
            pieces += [original[at : match.start()], char]
            size += match.start() - at + len(char)
            at = match.end()
            if len(char) != len(match[0]):
                self._places.append(size)
                self._lags.append(at - size)
        self.text = "".join([*pieces, original[at:]])

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of the plain text is in the original."""
        first = bisect_right(self._places, start) - 1
        last = bisect_right(self._places, end) - 1
        return start + self._lags[first], end + self._lags[last]


def _revealed(spelt: str) -> str:
    if spelt[0] == "\\":
        body = spelt.lstrip("\\")
        if body[0] != "u":
            return ESCAPES.get(body, body)
        code = int(body[1:], 16)
        char = "?" if 0xD800 <= code < 0xE000 else chr(code)
        return _revealed(char) if DISGUISED.fullmatch(char) else char
    if len(spelt) > 1:
        return unquote(spelt) if spelt[0] == "%" else html.unescape(spelt)
    if spelt >= "！" and spelt != "\ufeff":
        return chr(ord(spelt) - 0xFEE0)
    return "-" if "\u2010" <= spelt <= "\u2013" else " " if spelt.isspace() else ""
