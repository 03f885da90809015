"""SemHash on the vectors of the column `e`."""

import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
from semhash import SemHash


class Given:
    """It looks each record's vector up, where a model would compute it."""

    def __init__(self, names, vectors):
        self.places, self.vectors = {name: at for at, name in enumerate(names)}, vectors

    def encode(self, names, **_):
        return self.vectors[[self.places[name] for name in names]]


table, kept = pq.read_table(sys.argv[1]), Path(sys.argv[2], "kept")
names = table["id"].to_pylist()
model = Given(names, table["e"].combine_chunks().flatten().to_numpy().reshape(len(names), -1))
found = SemHash.from_records(names, model=model).self_deduplicate(0.92)
kept.mkdir(parents=True)
(kept / "ids.jsonl").write_text("".join(json.dumps({"id": own}) + "\n" for own in found.selected))
