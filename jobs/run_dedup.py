"""Runs `lakesieve dedup` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["dedup", *sys.argv[1:]])
