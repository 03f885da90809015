"""Runs `lakesieve export` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
