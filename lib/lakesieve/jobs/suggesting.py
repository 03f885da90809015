"""Reading sources to suggest a contract for them."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from lakesieve.contracts import suggestion
from lakesieve.contracts.suggestion import Seen
from lakesieve.engine.choice import open_engine
from lakesieve.errors import InputError
from lakesieve.jobs import settings
from lakesieve.jobs.inputs import located, open_inputs
from lakesieve.jobs.reading import read_rows
from lakesieve.jobs.row_pass import RowPass
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage import temporary


class _Dumper(yaml.SafeDumper):
    """Quotes all text that is not a plain word, since YAML's versions read `1e3` differently."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, None if data.isidentifier() else '"'
        )


_Dumper.add_representer(str, _Dumper.represent_str)


def suggested(sources: Sequence[str], flags: Mapping[str, Any]) -> str:
    options, engine = settings.load(None, flags).unconverted(), open_engine(None, None, None)
    scratch = temporary.new_folder()
    with engine.running():
        workspace = Workspace(engine, scratch, options, lambda _: None)
        inputs = open_inputs(located(sources, scratch), engine, options)
        intake = read_rows(inputs, RowPass(inputs.schema_plan(), options, []), workspace)
        with workspace.engine.running():
            rows = intake.rows()
            if unread := rows.where("_unread").count():
                raise InputError(f"{unread:,} records cannot be read, so no contract would pass")
            keys, runs = workspace.by_shard(rows.select("_row"))
            parts = workspace.run_groups(keys, runs, partial(_seen, workspace.shards))
    if not parts:
        raise InputError("the sources have no records")
    seen = reduce(Seen.merge, (own for _, own in sorted(parts)))
    contract = suggestion.contract_of(Path(sources[0]).name.partition(".")[0] or "data", seen)
    return yaml.dump(contract, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _seen(shards: Shards, keys: pa.Table) -> tuple[int, Seen]:
    batches = (rows.select(shards.schema.names) for _, rows in shards.fetch(keys))
    return keys["_task"][0].as_py(), reduce(Seen.merge, map(suggestion.seen_in, batches))
