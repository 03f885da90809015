"""Evidently's drift preset on two Parquet files."""

import sys
from pathlib import Path

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset


def main(source: str, out: str, baseline: str) -> None:
    found = Report([DataDriftPreset()]).run(pd.read_parquet(source), pd.read_parquet(baseline))
    Path(out).mkdir()
    found.save_json(f"{out}/drift.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
