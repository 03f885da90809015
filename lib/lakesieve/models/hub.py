"""Finding a model's files: in a folder, or on the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path

from lakesieve.errors import InputError


def snapshot(name: str, patterns: Sequence[str]) -> tuple[Path, str | None]:
    """The folder, and the Hub's revision. A name may end in `@REVISION`."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve(), None
    if folder.is_file() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(f"{name} is not a model's folder")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    repository, _, revision = name.partition("@")
    try:
        with disable_progress_bars():
            found = snapshot_download(
                repository, revision=revision or None, allow_patterns=[*patterns]
            )
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name} is no folder, and the Hub does not give it: {cause}") from None
    return Path(found), Path(found).name
