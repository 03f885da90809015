"""Cards, identity numbers, bank accounts and network addresses."""

import ipaddress
import re
from collections.abc import Iterator

from lakesieve.privacy import checksums
from lakesieve.privacy.found import Found, cue, follows

# A number stands alone: it is not the tail or the head of a word, a decimal or a longer number.
OPEN = r"(?<![0-9A-Za-z])(?<![0-9]\.)"
CLOSE = r"(?![0-9A-Za-z]|\.[0-9])"
ARITHMETIC_BEFORE = re.compile(r"(?:[$€£¥*×^]|[0-9)!] ?[=+/-] -?|[0-9)!][=+]|<<) ?$")
ARITHMETIC_AFTER = re.compile(
    r" ?(?:[=*×^%]|[+/] [0-9]|>>|美元|字节|[年元次个個米秒台件]"
    r"|(?:bytes|km|ms|rows|users|units|people|dollars)\b)"
)
SERIAL = re.compile(
    r"(?i)(?:isbn(?:-1[03])?|issn|doi|uuid|sku|timestamp|[订訂][单單][号號]?|[编編单單][号號]"
    r"|(?:order|invoice|tracking|serial)(?:[ _]?(?:id|no|number))?)"
    r"(?: is)?[^\w,;]{0,4}[是为為]?$"
)
RESULT = re.compile(
    r"(?i)[a-z] = $|(?:answer|result|total|revenue|population|答案|[结結]果)(?: is |: |[是为為：])$"
)
ADDRESS = re.compile(r"://\S*$")

CARD = re.compile(
    rf"{OPEN}[0-9]{{4}}([ -]?)[0-9]{{4,6}}\1[0-9]{{4,5}}(?:\1[0-9]{{1,4}}){{0,2}}{CLOSE}"
)
ISSUED = re.compile(
    r"4(?:.{12}|.{15}|.{18})|(?:5[1-5]|2[3-6]|22[2-9]|27[0-2]|35|6011|64|65).{12,14}(?<=^.{16})"
    r"|3[47].{13}|3[068].{12}|62.{14,17}"
)
CARD_CUE = cue("cards?|cc|visa|mastercard|amex|credit|debit|pan", "卡|账号|帳號")
CHINESE_ID = re.compile(
    rf"{OPEN}[1-8][0-9]{{5}}[ -]?"
    rf"(?:[0-9]{{8}}[ -]?[0-9]{{3}}[0-9Xx]|[0-9]{{9}}){CLOSE}"
)
TAIWAN_ID = re.compile(rf"{OPEN}[A-Za-z][1289][0-9]{{8}}{CLOSE}")
ID_CUE = cue("id|identity", "身份|身分|证件|證件")
SSN = re.compile(
    rf"{OPEN}(?<![0-9]-)(?!000|666|9)[0-9]{{3}}([ .-]?)(?!00)[0-9]{{2}}"
    rf"\1(?!0000)[0-9]{{4}}{CLOSE}(?!-[0-9])"
)
SSN_CUE = cue("ssn|social.security|social", "社会安全|社會安全|社保")
IBAN = re.compile(r"(?<![0-9A-Za-z])[A-Za-z]{2}[0-9]{2}(?=((?:[ -]?[0-9A-Za-z]){11,30}))")
IBAN_LENGTHS = {
    country: int(length)
    for length, *countries in map(
        str.split,
        """15 NO,16 BE,18 DK FI FO GL NL,19 MK SI,20 AT BA EE KZ LT LU MN XK,21 CH HR LI LV,
        22 BG BH CR DE GB GE IE ME RS VA,23 AE GI IL IQ OM TL,24 AD CZ ES MD PK RO SA SE SK TN VG,
        25 LY PT ST,26 IS TR,27 FR GR IT MC MR SM,28 AL AZ BY CY DO GT HU LB PL SV,
        29 BR EG PS QA UA,30 JO KW MU,31 MT SC,32 LC,33 RU""".split(","),
    )
    for country in countries
}
IPV4 = re.compile(rf"{OPEN}(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}{CLOSE}")
IPV6 = re.compile(
    r"(?<![0-9A-Za-z])[23][0-9A-Fa-f]{3}(?::{1,2}[0-9A-Fa-f]{1,4}){2,7}(?![0-9A-Za-z])"
)
VERSION = re.compile(
    r"(?i)(?:(?<![a-z])(?:v|ver|version|release|build|firmware|section|chapter|clause|oid)s?_*"
    r"|版本号?)(?:[^\w\n]{0,4}|\W(?:is|to|was|number)\W{1,3}|[是为為])$"
    r"|[a-z][=~<>]=$|(?:^|\s)[a-z]{3,20}[/-]$"
)
NETWORK = cue(
    "ip|ipv4|ips|address|addr|server|host|dns|nameserver|ping|ssh|connect\\w*|gateway|https?|from",
    "地址|服务器|伺服器|主机|连接",
)


def in_calculation(text: str, start: int, end: int) -> bool:
    return follows(ARITHMETIC_BEFORE, text, start, 5) or bool(ARITHMETIC_AFTER.match(text, end))


def is_bare(text: str, start: int, end: int) -> bool:
    """Whether a number is not in a calculation or a web address, nor named as something else."""
    elsewhere = follows(ADDRESS, text, start, 200) or follows(SERIAL, text, start, 30)
    is_result = text[start:end].isdigit() and follows(RESULT, text, start, 30)
    return not (elsewhere or is_result or in_calculation(text, start, end))


def digits_of(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def cards(text: str, start: int, stop: int) -> Iterator[Found]:
    while match := CARD.search(text, start, stop):
        start = match.start() + 4
        # An expiry date or a code may follow, so each shorter run of groups is tried too.
        groups = match[0].split(match[1]) if match[1] else [match[0]]
        for count in range(len(groups), 0, -1):
            digits, end = (
                "".join(groups[:count]),
                match.start() + len(match[1].join(groups[:count])),
            )
            if 12 <= len(digits) <= 19 and len(set(digits)) > 1 and checksums.luhn(digits):
                issued = bool(ISSUED.fullmatch(digits)) and is_bare(text, match.start(), end)
                named = follows(CARD_CUE, text, match.start())
                yield Found(
                    match.start(), end, "card", digits, issued or named, not (named or match[1])
                )
                if issued or named:
                    start = end
                    break


def chinese_ids(text: str, start: int, stop: int) -> Iterator[Found]:
    for match in CHINESE_ID.finditer(text, start, stop):
        value = re.sub("[ -]", "", match[0]).upper()
        if len(value) == 18 and checksums.chinese_id(value):
            yield Found(*match.span(), "cn_id", value)
        elif len(value) == 15 and checksums.is_date(f"19{value[6:12]}"):
            yield Found(*match.span(), "cn_id", value, follows(ID_CUE, text, match.start()))


def taiwan_ids(text: str, start: int, stop: int) -> Iterator[Found]:
    for match in TAIWAN_ID.finditer(text, start, stop):
        if checksums.taiwan_id(match[0]):
            certain = match[0][0].isupper() or follows(ID_CUE, text, match.start())
            yield Found(*match.span(), "tw_id", match[0].upper(), certain)


def ssns(text: str, start: int, stop: int) -> Iterator[Found]:
    for match in SSN.finditer(text, start, stop):
        plain = match[1] == "-" and is_bare(text, *match.span())
        certain = plain or follows(SSN_CUE, text, match.start())
        yield Found(*match.span(), "ssn", digits_of(match[0]), certain)


def ibans(text: str) -> Iterator[Found]:
    for match in IBAN.finditer(text):
        if length := IBAN_LENGTHS.get(match[0][:2].upper()):
            places = [at for at in range(match.start(), match.end(1)) if text[at].isalnum()][
                :length
            ]
            value = "".join(text[at] for at in places).upper()
            if len(value) == length and checksums.iban(value):
                yield Found(match.start(), places[-1] + 1, "iban", value)


def ips(text: str) -> Iterator[Found]:
    for match in (*IPV4.finditer(text), *IPV6.finditer(text)):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        if address.is_global and not address.is_multicast:
            yield Found(*match.span(), "ip", str(address), _is_address(text, match, address.packed))


def _is_address(text: str, match: re.Match[str], parts: bytes) -> bool:
    """Small numbers with dots between are mostly versions and headings."""
    if len(parts) > 4:
        return True
    if follows(VERSION, text, match.start(), 24):
        return False
    like_a_version = parts[1] == 0 or (sorted(parts)[-2] < 32 and parts[0] < 32)
    return not like_a_version or follows(NETWORK, text, match.start())
