"""The floor for any job: read the input and write it to Delta, unchanged."""

import sys

import pyarrow.dataset as ds
from deltalake import write_deltalake


def main(source: str, out: str) -> None:
    rows = ds.dataset(source, format="parquet" if source.endswith(".parquet") else "json")
    write_deltalake(out, rows.scanner().to_reader())


if __name__ == "__main__":
    main(*sys.argv[1:])
