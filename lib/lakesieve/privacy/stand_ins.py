"""Values of valid form that belong to no one, for records that teach code or tool calls."""

import re
from collections.abc import Callable, Iterable
from string import digits

from lakesieve.privacy import checksums

STAND_IN = re.compile(
    r"user[0-9]+@example\.com|[0-9]{2}55501[0-9]{2}|40000000000[0-9]{5}|GB[0-9]{2}TEST[0-9]{14}"
    r"|Z100[0-9]{6}"
)


def stand_in(kind: str, number: int, spelt: str) -> str:
    """`spelt` is the original. Digits stay digits, so a number in JSON stays a number."""
    dash = "" if spelt.isdigit() else "-"
    match kind:
        case "email":
            return f"user{number}@example.com"
        case "phone":
            # 555-0100 to 555-0199 are set aside for fiction in every North American area.
            parts = ["1", str(202 + number // 100), "555", f"01{number % 100:02}"]
            return "+" * bool(dash) + dash.join(parts)
        case "ip":
            # Documentation ranges (RFC 3849, RFC 5737), then the one for benchmarks (RFC 2544).
            if ":" in spelt:
                return f"2001:db8::{number:x}"
            return f"192.0.2.{number}" if number < 255 else f"198.18.{number >> 8}.{number & 255}"
        case "card":
            return _valid(checksums.luhn, (f"40000000000{number:04}{last}" for last in digits))
        case "ssn":
            return dash.join(["900", "00", f"{number:04}"])
        case "iban":
            return _valid(checksums.iban, (f"GB{n:02}TEST{number:014}" for n in range(2, 99)))
        case "cn_id":
            # No region has the code 99. Of two stems, one has a check character that is a digit.
            stems = (f"{990000 + 2 * number + n}19000101001" for n in range(2))
            return _valid(checksums.chinese_id, (stem + last for stem in stems for last in digits))
        case "tw_id":
            return _valid(checksums.taiwan_id, (f"Z100{number:05}{last}" for last in digits))
    return f"EXAMPLE_{kind.upper()}_{number}" if dash else str(number)


def is_stand_in(value: str) -> bool:
    """So that curating a lake again changes nothing."""
    return bool(STAND_IN.fullmatch(value))


def _valid(check: Callable[[str], bool], candidates: Iterable[str]) -> str:
    return next(filter(check, candidates))
