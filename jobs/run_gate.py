"""Runs `lakesieve gate` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["gate", *sys.argv[1:]])
