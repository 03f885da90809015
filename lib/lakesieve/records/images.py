"""The pictures that a column refers to or holds. Nothing is fetched from the web."""

import base64
import hashlib
import io
import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from lakesieve.records import json_text
from lakesieve.records.problems import UnreadableError
from lakesieve.storage.places import Place, place_of

MISSING, BROKEN, REMOTE = "missing_image", "broken_image", "remote_image"
REDACTED, PLACEHOLDER = "redacted_image_path", re.compile(r"\[[A-Z_]+_\d+\]")
MOST_BYTES = 64 << 20
# Pillow would hand some others to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
SIDE = 8


class Picture(NamedTuple):
    image: Any
    # The same for a copy of another size or format, mostly.
    likeness: int


def references(value: Any) -> list[Any]:
    """A cell may list several, also as JSON text."""
    listed = json_text.structure(value) if isinstance(value, str) else None
    value = value if listed is None else listed
    return [own for own in (value if isinstance(value, list) else [value]) if own]


def bytes_of(reference: Any, folder: Place) -> bytes:
    """Of a path, a `data:` URI, bytes, or the `bytes` and `path` that `datasets` stores."""
    if isinstance(reference, dict):
        reference = reference.get("bytes") or reference.get("path") or reference.get("url") or ""
    if isinstance(reference, bytes):
        return reference
    if (name := str(reference).strip()).startswith("data:"):
        try:
            return base64.b64decode(name.partition(",")[2])
        except ValueError:
            raise UnreadableError(BROKEN, "Its data: URI is not base64.") from None
    if PLACEHOLDER.search(name):
        raise UnreadableError(REDACTED, "Its path held personal data, so it no longer leads to it.")
    if "://" in name and not name.startswith(("s3://", "s3a://", "file:/")):
        raise UnreadableError(REMOTE, "It is on the web, and was not checked.")
    try:
        file = (
            place_of(name)
            if "://" in name or name.startswith("/")
            else folder / name.replace("\\", "/")
        )
        if not file.is_file():
            raise UnreadableError(MISSING, f"There is no file {name[:200]}.")
        if file.stat().st_size > MOST_BYTES:
            raise UnreadableError(BROKEN, f"It is over {MOST_BYTES >> 20} MiB.")
        return file.read_bytes()
    except (OSError, ValueError):
        raise UnreadableError(MISSING, f"{name[:200]} cannot be read.") from None


def decoded(raw: bytes) -> Picture:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            own = ImageOps.exif_transpose(Image.open(io.BytesIO(raw), formats=FORMATS))
            white = Image.new("RGBA", own.size, "white")
            image = Image.alpha_composite(white, own.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Warning):
        raise UnreadableError(BROKEN, "It is cut short, too large or no picture.") from None
    small = np.asarray(image.resize((SIDE + 1, SIDE), Image.Resampling.LANCZOS), np.int16)
    # Where the brightness rises, and roughly which colour it is, for flat pictures.
    rises = np.diff(small.sum(axis=2), axis=1) > 12
    marks = rises.tobytes() + (small.mean(axis=(0, 1)) // 32).astype(np.int8).tobytes()
    # Pages of text look alike from afar.
    marks = marks if rises.sum() >= SIDE and small.std() > 30 else image.tobytes()
    return Picture(image, int.from_bytes(hashlib.sha256(marks).digest()[:8], signed=True))
