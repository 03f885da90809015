import os
import re
import subprocess
import sys

import lakesieve
from lakes import ROOT, SAMPLE
from lakesieve.jobs.settings import Settings
from pydantic import BaseModel

PAGE = ROOT / "docs" / "settings.md"
INTRODUCTION = """# Settings

`--config FILE` takes these keys as YAML; `jobs/examples/curate.yaml` is an example. Flags win over
the file, and an unknown key is an error. `UPDATE_DOCS=1 make test` writes this page from the code.
"""


def shown(default):
    if isinstance(default, tuple):
        return ", ".join(default) if len(default) < 20 else f"{len(default)} built in"
    return "" if default in (None, {}) else f"`{str(default).lower()}`"


def section(model):
    lines, nested = ["", "| Key | Default | Meaning |", "|---|---|---|"], []
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            nested += ["", f"## `{name}`", "", *map(str.strip, default.__doc__.splitlines())]
            nested += section(type(default))
        else:
            lines.append(f"| `{name}` | {shown(default)} | {field.description} |")
    return lines + nested


def test_the_settings_page_matches_the_code():
    expected = INTRODUCTION + "\n".join(section(Settings)) + "\n"
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(expected, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == expected


def test_the_python_examples_run(tmp_path):
    for name in ("jobs", "contracts"):
        (tmp_path / name).symlink_to(ROOT / name)
    lakesieve.curate(SAMPLE, tmp_path / "build" / "demo-lake", engine="embedded")
    pages = "".join(page.read_text(encoding="utf-8") for page in sorted(PAGE.parent.glob("*.md")))
    script = "\n".join(re.findall(r"```python\n(.*?)```", pages, re.DOTALL))
    assert "exact_duplicate" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    )
