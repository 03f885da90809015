"""Phone numbers: by their form where it is unmistakable, and otherwise by the words beside them."""

import re
from collections.abc import Iterator

from lakesieve.privacy.checksums import is_date
from lakesieve.privacy.found import Found, cue, follows
from lakesieve.privacy.numbers import OPEN, digits_of, in_calculation, is_bare

END = r"(?: ?(?:x|ext\.? ?|转|轉)[0-9]{1,5})?(?![0-9A-Za-z]|-[0-9]|\.(?!0\b)[0-9])"
FORMS = [
    # Mainland China: mobiles, then landlines.
    r"(?:(?:00)?86[ -]?)?1[3-9][0-9]([ -]?)[0-9]{4}\1[0-9]{4}",
    r"(?:\(0[1-9][0-9]{1,2}\)[ -]?|0[1-9][0-9]{1,2}[ -])[1-9][0-9]{2,3}[ -]?[0-9]{4}",
    # Taiwan.
    r"09[0-9]{2}[ -]?[0-9]{3}[ -]?[0-9]{3}",
    r"(?:\(0[2-8]\)[ -]?|0[2-8][ -])[0-9]{3,4}[ -]?[0-9]{4}",
    # North America.
    r"(?:(?:00)?1[ .-])?(?:\([0-9]{3}\)[ -]?[0-9]{3}[ .-]"
    r"|[0-9]{3}-[0-9]{3}-|[0-9]{3}\.[0-9]{3}\.)[0-9]{4}",
]
KNOWN = re.compile(rf"(?<![0-9])(?<![0-9][.-])(?:{'|'.join(FORMS)}){END}")
GROUPS = r"(?:(?!\.0(?![0-9]))(?:[ .-]|[ .-]?\(|\)[ .-]?)[0-9]{1,10}){0,7}"
INTERNATIONAL = re.compile(rf"(?<![0-9A-Za-z)])\(?\+[1-9][0-9]{{0,14}}{GROUPS}(x[0-9]{{1,5}})?")
ANY = re.compile(
    rf"{OPEN}(?<![0-9][,:/-])(?:\([0-9]{{1,5}}\)[ .-]?)?[0-9]{{1,15}}{GROUPS}{END}(?![,:/][0-9])"
)
NOT_PHONES = re.compile(
    r"[0-9]+\.[0-9]+|[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9]{1,3}(?:[ .]000)+|[0-9](?:[ ,.-][0-9])+"
    r"|(?:1[5-9]|20)[0-9]{2}(?:[ .-][0-9]{1,2}[ .-][0-9]{1,2}(?: [0-9]{2,4})?"
    r"|[ -](?:1[5-9]|20)[0-9]{2})"
    r"|[0-9]{1,2}[ .-][0-9]{1,2}[ .-](?:19|20)[0-9]{2}|[0-9]+00 ?- ?[0-9]+00|[0-9]+0000"
)
NAMED = cue(
    "(?:tele|cell)?phones?|tel|mobile|mob|cell|fax|whatsapp|wechat|vx|wa\\.me|sms|hotline|landline"
    "|telefono?|my number",
    "电话|電話|手机|手機|[号號][码碼]|微信|致[电電]|[拨撥]打|[传傳]真|热线|熱線|座机|市話"
    "|[来來回][电電]|联系|聯[繫絡系]",
)
HINTED = cue(
    "call(?:ed|ing)?|dial|ring|text (?:me|us|to)|messages? (?:to|on|at)|contact|reach(?:ed)?"
    "|answering|desk|office"
)
# What may stand between a cue and digits that could as well be a count.
FILLER = r"(?i:[\W_]|numbers?|no|num|is|was|me|us|him|her|on|at|to|[号號码碼是为為方式我]){0,12}$"
JUST_NAMED, JUST_HINTED = (re.compile(f"(?:{c.pattern}){FILLER}") for c in (NAMED, HINTED))
LABEL_AFTER = re.compile(r"(?i)[ (-]{1,2}(?:office|fax|mobile|cell|home|work)(?![a-z])")


def phones(text: str, start: int, stop: int) -> Iterator[Found]:
    for match in INTERNATIONAL.finditer(text, start, stop):
        if end := _international_end(text, match):
            opened = text[match.start()] == "(" and ")" not in text[match.start() : end]
            yield _phone(text, match.start() + opened, end, True)
    for match in KNOWN.finditer(text, start, stop):
        number = int(digits_of(match[0]))
        round_number = match[0].isdigit() and (number % 100_000 == 0 or number.bit_count() == 1)
        in_word = text[match.start() - 1 : match.start()].encode().isalpha()
        plain = not (round_number or in_word) and is_bare(text, *match.span())
        named = follows(NAMED if plain else JUST_NAMED, text, match.start(), 32)
        found = _phone(text, *match.span(), plain or named)
        yield found._replace(could_be_result=match[0].isdigit() and not named)
    for match in ANY.finditer(text, start, stop):
        digits = digits_of(match[0].split("x")[0])
        balanced = match[0].count("(") == match[0].count(")")
        if 7 <= len(digits) <= 15 and balanced and not NOT_PHONES.fullmatch(match[0]):
            yield _phone(text, *match.span(), _is_announced(text, match, digits))


def _phone(text: str, start: int, end: int, certain: bool) -> Found:
    """The last nine digits are the same with and without a country code."""
    return Found(start, end, "phone", digits_of(text[start:end].split("x")[0])[-9:], certain)


def _is_announced(text: str, match: re.Match[str], digits: str) -> bool:
    start, end = match.span()
    if len(digits) == 8 and is_date(digits):
        return False
    if match[0].isdigit():
        hinted = (len(digits) in (10, 11) or digits[0] == "0") and follows(JUST_HINTED, text, start)
        return (hinted or follows(JUST_NAMED, text, start)) and not in_calculation(text, start, end)
    cued = follows(NAMED, text, start, 28) or follows(HINTED, text, start, 24)
    return (cued or bool(LABEL_AFTER.match(text, end))) and is_bare(text, start, end)


def _international_end(text: str, match: re.Match[str]) -> int | None:
    """The end of the longest run of groups that is a valid number, or else a possible one."""
    import phonenumbers

    ends = [group.end() for group in re.finditer("[0-9]+", match[0].split("x")[0])][::-1]
    for test in (phonenumbers.is_valid_number, phonenumbers.is_possible_number):
        for end in ends:
            spelt = match[0][:end].lstrip("(")
            if len(digits_of(spelt)) < 8 or NOT_PHONES.fullmatch(spelt[1:]):
                continue
            try:
                if test(phonenumbers.parse(spelt)) and not in_calculation(
                    text, match.start() + 1, match.start() + end
                ):
                    return match.end() if end == ends[0] else match.start() + end
            except phonenumbers.NumberParseException:
                continue
    return (
        match.end()
        if len(digits_of(match[0])) >= 8 and follows(NAMED, text, match.start())
        else None
    )
