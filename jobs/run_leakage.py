"""Runs `lakesieve leakage` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["leakage", *sys.argv[1:]])
