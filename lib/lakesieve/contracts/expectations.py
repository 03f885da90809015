"""Great Expectations suites, which Great Expectations itself runs."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from lakesieve.contracts.rules import (
    Contract,
    ContractError,
    Key,
    Limit,
    Place,
    Rule,
    Severity,
    require_keys,
    severity_of,
)

if TYPE_CHECKING:
    import pandas as pd

SUITE_KEYS = """name expectation_suite_name expectations id meta notes suite_parameters
    evaluation_parameters data_asset_type ge_cloud_id""".split()
KEYS = """type expectation_type kwargs meta id notes description severity rendered_content
    ge_cloud_id expectation_context""".split()
UNIQUE = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")


class Verdict(NamedTuple):
    passed: bool
    # The positions of the rows that broke it, where it is about rows.
    rows: list[int]
    # What was observed, or why it crashed.
    note: str
    crashed: bool = False


class Around(NamedTuple):
    """What the ODCS rule that holds an expectation says of it."""

    severity: Severity | None = None
    tolerance: Limit | None = None
    column: str = ""


def add_rules(contract: Contract, given: Any, place: Place, around: Around) -> None:
    """Of a suite, or of one expectation."""
    if type(given) is not dict or "expectations" not in given:
        _add_rule(contract, given, place, around)
        return
    require_keys(given, SUITE_KEYS, place)
    if type(given["expectations"]) is not list or not given["expectations"]:
        raise ContractError((*place, "expectations"), "the suite has no expectations")
    for at, own in enumerate(given["expectations"]):
        _add_rule(contract, own, (*place, "expectations", at), around)


def _add_rule(contract: Contract, given: Any, place: Place, around: Around) -> None:
    require_keys(given, KEYS, place)
    kind, spelt = given.get("type") or given.get("expectation_type"), given.get("kwargs", {})
    if type(spelt) is not dict:
        raise ContractError((*place, "kwargs"), "must be a mapping")
    # The standard's own example writes `minValue`.
    kwargs = {
        re.sub("(?<=[a-z])[A-Z]", lambda m: f"_{m[0].lower()}", k): v for k, v in spelt.items()
    }
    kwargs.pop("result_format", None)
    if around.column and str(kind).startswith("expect_column") and not columns_of(kwargs):
        kwargs["column"] = around.column
    own: dict[str, Any] = {"type": str(kind), "kwargs": kwargs}
    try:
        _expectation(own)
    except Exception as error:
        raise ContractError(
            place, " ".join(str(error).split()) or f"unknown expectation {kind}"
        ) from None
    severity = around.severity or severity_of(
        given.get("severity") or "error", (*place, "severity")
    )
    name = contract.add(
        Rule(".".join([*columns_of(kwargs), own["type"]]), severity, around.tolerance)
    )
    contract.expectations[name] = own
    if kind in UNIQUE and not kwargs.get("row_condition"):
        # Great Expectations sees only the new rows.
        share = Limit.tolerating(1 - Fraction(str(kwargs.get("mostly", 1))))
        held = contract.add(
            Rule(f"{name} in the lake", severity, share if "mostly" in kwargs else around.tolerance)
        )
        contract.keys.append(Key(held, tuple((own,) for own in columns_of(kwargs)), True))


def columns_of(kwargs: Mapping[str, Any]) -> list[str]:
    named = [kwargs[key] for key in ("column", "column_A", "column_B") if key in kwargs]
    return [*map(str, named), *map(str, kwargs.get("column_list", ()) if not named else ())]


def _expectation(given: Mapping[str, Any]) -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    from great_expectations.expectations.registry import get_expectation_impl

    return get_expectation_impl(given["type"])(**given["kwargs"])


def verdicts(
    expectations: Mapping[str, Mapping[str, Any]], frame: "pd.DataFrame"
) -> Iterator[tuple[str, Verdict]]:
    """On pandas, the one engine for which Great Expectations lists every failing row."""
    built = {name: _expectation(own) for name, own in expectations.items()}
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("rows").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("rows").get_batch({"dataframe": frame})
    for name, expectation in built.items():
        yield name, _verdict(batch, expectation)


def _verdict(batch: Any, expectation: Any) -> Verdict:
    shape = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = batch.validate(expectation, result_format=shape)
    except Exception as error:
        return Verdict(False, [], str(error), True)
    # A crash comes back as a result, in one of two forms.
    for info in (outcome.exception_info, *outcome.exception_info.values()):
        if hasattr(info, "get") and info.get("raised_exception"):
            return Verdict(False, [], str(info.get("exception_message")), True)
    observed = outcome.result.get("observed_value")
    rows = outcome.result.get("unexpected_index_list") or []
    return Verdict(bool(outcome.success), list(rows), "" if observed is None else str(observed))
