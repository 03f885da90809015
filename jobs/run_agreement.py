"""Runs `lakesieve agreement` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["agreement", *sys.argv[1:]])
