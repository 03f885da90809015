"""The check digits of cards, bank accounts and identity numbers."""

import datetime
from itertools import cycle

TAIWAN_LETTERS = "ABCDEFGHJKLMNPQRSTUVXYWZIO"


def luhn(digits: str) -> bool:
    weighted = (int(digit) * weight for digit, weight in zip(reversed(digits), cycle((1, 2))))
    return sum(value // 10 + value % 10 for value in weighted) % 10 == 0


def iban(text: str) -> bool:
    return int("".join(str(int(char, 36)) for char in text[4:] + text[:4])) % 97 == 1


def chinese_id(text: str) -> bool:
    """ISO 7064 MOD 11-2, over a number that holds a date of birth."""
    values = [10 if char in "Xx" else int(char) for char in text]
    total = sum(value << place for place, value in enumerate(reversed(values)))
    return total % 11 == 1 and is_date(text[6:14])


def taiwan_id(text: str) -> bool:
    values = [*divmod(TAIWAN_LETTERS.index(text[0].upper()) + 10, 10), *map(int, text[1:])]
    weights = (1, 9, 8, 7, 6, 5, 4, 3, 2, 1, 1)
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) % 10 == 0


def is_date(digits: str) -> bool:
    try:
        return 1900 <= datetime.date.fromisoformat(digits).year < 2100
    except ValueError:
        return False
