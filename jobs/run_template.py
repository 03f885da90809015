"""Runs `lakesieve template` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["template", *sys.argv[1:]])
