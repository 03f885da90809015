"""Records that cannot be read, and the limits on a record."""

from typing import NamedTuple

MAX_RECORD_BYTES = 32 << 20
MAX_NESTING = 100
MAX_COLUMNS = 1000
# Of a record over the size limit only the start is kept; `_source` points to the rest.
KEPT_OF_OVERSIZED = 1 << 16


class UnreadableError(Exception):
    """One record cannot be used. It is quarantined, and the run goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Rejected(NamedTuple):
    number: int
    raw: bytes
    problem: UnreadableError


def oversized(number: int, start: bytes) -> Rejected:
    problem = UnreadableError("too_large", f"over {MAX_RECORD_BYTES >> 20} MiB")
    return Rejected(number, start[:KEPT_OF_OVERSIZED], problem)


def too_deep() -> UnreadableError:
    return UnreadableError("too_deep", f"nested over {MAX_NESTING} levels deep")


def decoded(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        detail = f"byte {error.start + 1} is not UTF-8; --encoding reads other encodings"
        raise UnreadableError("bad_bytes", detail) from None
