"""Runs `lakesieve drift` under spark-submit."""

import sys

from lakesieve.cli.main import main

if __name__ == "__main__":
    main(["drift", *sys.argv[1:]])
