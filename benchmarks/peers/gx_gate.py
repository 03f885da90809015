"""Great Expectations on Spark with the rules of orders.yaml, then a write of the rows to Delta."""

import os
import sys
from datetime import datetime

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
from great_expectations import expectations as expect
from pyspark.sql import SparkSession

MOSTLY = {"mostly": 0.99}
REQUIRED = ("id", "customer", "amount", "quantity", "status", "created")
STATUSES = ["new", "paid", "sent", "returned"]


def suite() -> gx.ExpectationSuite:
    """A range is one expectation, so these are seventeen."""
    between, lengths = (
        expect.ExpectColumnValuesToBeBetween,
        expect.ExpectColumnValueLengthsToBeBetween,
    )
    rules = [
        *(expect.ExpectColumnValuesToNotBeNull(column=name, **MOSTLY) for name in REQUIRED),
        expect.ExpectColumnValuesToBeUnique(column="id", **MOSTLY),
        expect.ExpectColumnValuesToMatchRegex(column="customer", regex="^C[0-9]{7}$", **MOSTLY),
        expect.ExpectColumnValuesToMatchRegex(column="email", regex="^[^@ ]+@[^@ ]+$", **MOSTLY),
        expect.ExpectColumnValuesToBeInSet(column="status", value_set=STATUSES, **MOSTLY),
        between(column="amount", min_value=0, max_value=10000, **MOSTLY),
        between(column="quantity", min_value=1, max_value=50, **MOSTLY),
        between(column="created", min_value=datetime(2020, 1, 1), **MOSTLY),
        lengths(column="email", max_value=60, **MOSTLY),
        lengths(column="country", min_value=2, max_value=2, **MOSTLY),
        lengths(column="note", max_value=200, **MOSTLY),
        expect.ExpectTableRowCountToBeBetween(min_value=1001),
    ]
    return gx.ExpectationSuite("orders", rules)


def main(source: str, out: str) -> None:
    rows = SparkSession.builder.getOrCreate().read.parquet(source)
    asset = (
        gx.get_context(mode="ephemeral").data_sources.add_spark("s").add_dataframe_asset("orders")
    )
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    if not (outcome := batch.validate(suite())).success:
        sys.exit(str(outcome))
    rows.write.format("delta").save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
