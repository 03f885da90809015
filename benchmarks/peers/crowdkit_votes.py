"""crowd-kit's Dawid-Skene with its defaults. It gives consensus labels and nothing more."""

import sys
from pathlib import Path

import pandas as pd
from crowdkit.aggregation import DawidSkene


def main(source: str, out: str) -> None:
    votes = pd.read_csv(source).rename(columns={"item": "task", "annotator": "worker"})
    Path(out).mkdir()
    DawidSkene().fit_predict(votes).to_csv(Path(out, "consensus.csv"))


if __name__ == "__main__":
    main(*sys.argv[1:])
