"""Runs `lakesieve curate` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["curate", *sys.argv[1:]])
