"""Builds the wheel without the engines: installing pyspark would break Databricks' own session.

python jobs/databricks_wheel.py FOLDER [options of `python -m build`]
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENGINES = re.compile(r'^ +"(?:pyspark|pysail)\b.*\n', re.MULTILINE)


def build(folder: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as made:
        project = Path(made)
        shutil.copytree(ROOT / "lib", project / "lib", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "README.md", project)
        settings = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
        (project / "pyproject.toml").write_text(ENGINES.sub("", settings), encoding="utf-8")
        command = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, *options, made]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    build(*sys.argv[1:])
