"""API keys, passwords in addresses, and private keys."""

import re
from collections.abc import Iterator

from lakesieve.privacy.found import Found

# Each issuer's prefix and body. The syntax is common to Python and RE2.
ISSUED = "|".join(
    [
        r"sk-[\w-]{20,300}",
        r"[sr]k_(?:live|test)_\w{16,200}",
        r"(?:AKIA|ASIA)[0-9A-Z]{16}",
        r"(?:LTAI|AKID)[0-9A-Za-z]{12,40}",
        r"gh[pousr]_\w{30,255}",
        r"github_pat_\w{30,255}",
        r"glpat-[\w-]{20,60}",
        r"xox[abeprs]-[\w-]{10,250}",
        r"AIza[\w-]{35}",
        r"(?:hf|gsk|npm)_[0-9A-Za-z]{30,60}",
        r"dapi[0-9a-f]{32}",
        r"SG\.[\w-]{22}\.[\w-]{43}",
        r"eyJ[\w-]{8,1000}\.eyJ[\w-]{8,}\.[\w-]{8,1000}",
    ]
)
# Not `password`: in training data that is nearly always one that a tool or a lesson made up.
NAMES = r"(?:api[ _-]?key|access[_-]?key|secret(?:[_-]?key)?|token|密[钥鑰]|金鑰)"
ASSIGNED = rf"(?i:{NAMES}(?:[\\\"' ]{{0,4}}(?:[:=：是]|is )[\\\"' ]{{0,4}})|bearer |: basic )"
TRIGGER = (
    r"\b(?:sk-|[sr]k_|gh[pousr]_|github_pat_|glpat-|xox.-|hf_|gsk_|npm_|dapi|SG\.|AKI|ASIA|LTAI|AIza"
    rf"|eyJ)[\w-]{{10}}|{ASSIGNED}[!-~]{{12}}|PRIVATE KEY|://[^\s/:]*:[^\s/@]+@"
)
KEY = re.compile(rf"(?<![\w-])(?:{ISSUED})", re.ASCII)
# In quotes any characters may follow; outside them, brackets and dots would mean code.
SECRET = re.compile(
    rf"{ASSIGNED}((?<=[\"'])[!#-&(-\[\]-~]{{12,400}}+(?=[\\\"'])|[\w/+!#$%&*^@-]{{12,400}}+=*+(?![(\[]|\.\w))",
    re.ASCII,
)
PASSWORD = re.compile(r"://[^\s/:@]{0,64}:([^\s/@]{4,128})@")
PLACEHOLDER = re.compile(r"(?i)your|xxxx|example_|^pass(?:word|wd)?$|^secret$|^[<{$*%\[]|://")
# The body is headers and base64 lines, so a key that is cut short is found too.
PRIVATE = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"((?:\s{0,40}+[A-Za-z-]{1,20}: [^\n]{0,80})*+(?:[\s\"',]{0,40}+[A-Za-z0-9+/=]{16,}+)++)"
    r"(?:[\s\"',A-Za-z0-9+/=]{0,100}-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?"
)


def api_keys(text: str) -> Iterator[Found]:
    for match in KEY.finditer(text):
        if _is_random(match[0][3:]) or (match[0][:4] in ("AKIA", "ASIA") and match[0].isupper()):
            yield Found(*match.span(), "api_key", match[0])
    for match in SECRET.finditer(text):
        if _is_random(match[1]) and any(map(str.isdigit, match[1])):
            yield Found(*match.span(1), "api_key", match[1])
    for match in PASSWORD.finditer(text):
        if not PLACEHOLDER.search(match[1]):
            yield Found(*match.span(1), "api_key", match[1])


def private_keys(text: str) -> Iterator[Found]:
    for match in PRIVATE.finditer(text):
        yield Found(*match.span(), "private_key", "".join(match[1].split()))


def _is_random(text: str) -> bool:
    """Unlike a name made of words, or a stand-in such as `sk-your-key-here`."""
    if PLACEHOLDER.search(text) or len(set(text)) < 8:
        return False
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|[!#$%&*^@]", text)
    return len(pieces) * 5 >= len(text) or max(map(len, re.split(r"[\W_]", text))) >= 24
