"""Runs `lakesieve labels` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["labels", *sys.argv[1:]])
