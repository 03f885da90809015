"""Email addresses, as against logins, file names and matrix products."""

import re
from collections.abc import Iterator

from lakesieve.privacy.found import Found, cue, follows

TRIGGER = r"\S[@＠][A-Za-z0-9Ａ-ｚ]"
LATIN = "A-Za-z0-9À-ÖØ-öø-ɏ\u0300-\u036f"
# Matched against the text backwards from the @, so that no search ever starts twice.
LOCAL = re.compile(rf"[{LATIN}_+-]+(?:[.%'][{LATIN}_+-]+)*")
DOMAIN = re.compile(rf"(?:[{LATIN}][{LATIN}-]{{0,62}}\.){{1,8}}([A-Za-z]{{2,24}})")
RUN_ON = re.compile(r"\.(?:com|org|net|edu|gov|cn|tw|uk)(?=\.[A-Z][a-z])")
NOT_DOMAINS = frozenset(
    "png jpg jpeg gif svg webp ico js jsx ts tsx css json html txt pdf zip service socket".split()
    + "local localdomain localhost internal lan dot sum mean shape".split()
)
LONG_ENDINGS = frozenset(
    """info name mobi asia tech online site store shop club email mail cloud live space website
    agency studio design digital group global company network solutions media world life link work
    museum travel health school academy example test invalid""".split()
)
QUOTES = ("'", '"', "<")
SHELL = re.compile(
    r"(?<![\w-])(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id)\s+(?:-\w\S* +(?:\S+ +)?|\S*[./]\S* +)*$"
)
LOGIN = re.compile(r"://[^\s/?#=&]*$")
REMOTE_PATH = re.compile(r":[~/]|[#$] ")
MAIL = cue("e?-?mail|mailto|contact|write|send", "邮|郵|信箱")


def emails(text: str) -> Iterator[Found]:
    at = text.find("@")
    while at >= 0:
        local, domain = LOCAL.match(text[max(at - 64, 0) : at][::-1]), DOMAIN.match(text, at + 1)
        if local and domain:
            cut = RUN_ON.search(text, at, domain.end())
            start, end = at - local.end(), cut.end() if cut else domain.end()
            yield Found(
                start, end, "email", text[start:end].lower(), _is_address(text, start, at, end)
            )
        at = text.find("@", at + 1)


def _is_address(text: str, start: int, at: int, end: int) -> bool:
    *names, ending = text[at + 1 : end].split(".")
    if ending.lower() in NOT_DOMAINS or text[start:at] == "git" or REMOTE_PATH.match(text, end):
        return False
    if follows(SHELL, text, start, 120) or follows(LOGIN, text, start, 120):
        return False
    # Any attribute's name could be one of the newer endings.
    is_usual = (
        len(ending) <= 3 or ending.lower() in LONG_ENDINGS or text[start - 1 : start] in QUOTES
    )
    is_code = names[0] in ("self", "this", "np", "torch") or (
        len(ending) > 3 and text[end : end + 1] == "("
    )
    return not is_code and (is_usual or "." in text[start:at] or follows(MAIL, text, start))
