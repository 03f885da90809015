"""Runs `lakesieve mix` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["mix", *sys.argv[1:]])
