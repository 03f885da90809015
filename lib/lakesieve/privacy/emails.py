"""Email addresses, as against logins, file names and matrix products."""

import re
from collections.abc import Iterator

from lakesieve.privacy.found import Found, cue, follows

TRIGGER = r"[\w+'-][@＠][A-Za-z0-9]"
LATIN = "A-Za-z0-9À-ÖØ-öø-ɏ"
# Matched against the text backwards from the @, so that no search ever starts twice.
LOCAL = re.compile(rf"[{LATIN}_+-]+(?:[.%'][{LATIN}_+-]+)*")
DOMAIN = re.compile(rf"(?:[{LATIN}][{LATIN}-]{{0,62}}\.){{1,8}}([A-Za-z]{{2,24}})")
RUN_ON = re.compile(r"\.(?:com|org|net|edu|gov|cn|tw|uk)(?=\.[A-Z][a-z])")
NOT_DOMAINS = frozenset(
    "png jpg jpeg gif svg webp ico js jsx ts tsx css json html txt pdf zip service socket".split()
    + "local localdomain localhost internal lan dot sum mean shape".split()
)
SHELL = re.compile(
    r"(?<![\w-])(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id)\s+(?:-\w\S* +(?:\S+ +)?|\S*[./]\S* +)*$"
)
LOGIN = re.compile(r"://[^\s/]*$")
REMOTE_PATH = re.compile(r":[~/$#]|:[\w.-]{1,60}/")
MAIL = cue("e?-?mail|mailto|contact|write|send", "邮|郵|信箱")


def emails(text: str) -> Iterator[Found]:
    at = text.find("@")
    while at >= 0:
        local, domain = LOCAL.match(text[max(at - 64, 0) : at][::-1]), DOMAIN.match(text, at + 1)
        if local and domain:
            cut = RUN_ON.search(text, at, domain.end())
            start, end = at - local.end(), cut.end() if cut else domain.end()
            if _is_address(text, start, at, end):
                yield Found(start, end, "email", text[start:end].lower())
        at = text.find("@", at + 1)


def _is_address(text: str, start: int, at: int, end: int) -> bool:
    *names, ending = text[at + 1 : end].split(".")
    if ending.lower() in NOT_DOMAINS or text[start:at] == "git" or REMOTE_PATH.match(text, end):
        return False
    if follows(SHELL, text, start, 120) or follows(LOGIN, text, start, 120):
        return False
    is_product = len(ending) > 3 and (text[end : end + 1] == "(" or max(map(len, names)) < 3)
    return not is_product or follows(MAIL, text, start)
