"""Runs `lakesieve split` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["split", *sys.argv[1:]])
