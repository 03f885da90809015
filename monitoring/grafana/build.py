"""Writes the dashboards in dashboards/: python monitoring/grafana/build.py"""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueTextMode
from grafana_foundation_sdk.models.dashboard import DataSourceRef, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
AGE = "time() - lakesieve_table_last_data_change_timestamp_seconds"
TABLE, LAKE = '{table="$dataset"}', '{lake="$dataset"}'


def panel(kind: Any, title: str, unit: str, queries: dict[str, str], span: int) -> Any:
    """`queries` has each expression's legend."""
    own = kind.Panel().title(title).unit(unit).datasource(SOURCE).span(span).height(7)
    for letter, (expression, legend) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        own = own.with_target(query.instant() if kind is stat else query.range())
    return own


def figure(
    title: str, expression: str, legend: str = "", unit: str = "short", span: int = 6
) -> Any:
    mode = BigValueTextMode.VALUE_AND_NAME if legend else BigValueTextMode.VALUE
    own = panel(stat, title, unit, {expression: legend}, span)
    return own.text_mode(mode).color_mode(BigValueColorMode.NONE)


def state(title: str, expression: str, legend: str, span: int) -> Any:
    return figure(title, expression, legend, span=span).text_mode(BigValueTextMode.NAME)


def chart(title: str, queries: dict[str, str], unit: str = "short") -> Any:
    return panel(timeseries, title, unit, queries, 12)


def fleet() -> list[Any]:
    return [
        figure("Tables", "count(lakesieve_table_up)"),
        figure("Unreadable", "sum(1 - lakesieve_table_up)"),
        figure("Stale", f"sum({AGE} > bool lakesieve_table_stale_after_seconds)"),
        figure("Failed last runs", 'sum(lakesieve_run_verdict{verdict="fail"})'),
        state(
            "Last verdicts", "lakesieve_run_verdict == 1", "{{lake}} {{command}}: {{verdict}}", 24
        ),
        chart("Time since new data", {AGE: "{{table}}"}, "s"),
        chart("Rows", {"lakesieve_table_rows": "{{table}}"}),
        chart("Size", {"lakesieve_table_size_bytes": "{{table}}"}, "bytes"),
        chart("Drifted features", {"sum by (lake) (lakesieve_drift_detected)": "{{lake}}"}),
    ]


def dataset() -> list[Any]:
    success = f"time() - lakesieve_run_last_success_timestamp_seconds{LAKE}"
    limit = f"lakesieve_table_stale_after_seconds{TABLE}"
    writes = {f"lakesieve_table_{name}_write_rows{TABLE}": name for name in ("last", "mean")}

    def with_limits(value: str, bound: str, label: str) -> dict[str, str]:
        return {f"lakesieve_{value}{LAKE}": label, f"lakesieve_{bound}{LAKE}": f"{label} limit"}

    return [
        figure("Rows", f"lakesieve_table_rows{TABLE}"),
        figure("Size", f"lakesieve_table_size_bytes{TABLE}", unit="bytes"),
        figure("Files", f"lakesieve_table_files{TABLE}"),
        figure("Since the last success", success, "{{command}}", "s"),
        state(
            "Checks", f"lakesieve_check_status{LAKE} == 1", "{{command}} {{check}}: {{status}}", 24
        ),
        chart("Time since new data", {f"{AGE}{TABLE}": "age", limit: "limit"}, "s"),
        chart("Rows in a write", writes),
        chart("Rows in the last run", {f"lakesieve_run_rows{LAKE}": "{{command}} {{state}}"}),
        chart("Removed, by reason", {f"lakesieve_run_removed_rows{LAKE}": "{{reason}}"}),
        chart("Duplicates", {f"lakesieve_duplicate_ratio{LAKE}": "{{command}}"}, "percentunit"),
        chart(
            "Leakage",
            with_limits("leakage_ratio", "leakage_limit_ratio", "{{reference}}"),
            "percentunit",
        ),
        chart("Drift", with_limits("drift_distance", "drift_limit", "{{feature}}")),
        chart(
            "Contract rules", with_limits("contract_rule_value", "contract_rule_limit", "{{rule}}")
        ),
    ]


def built() -> dict[str, str]:
    """Each dashboard's JSON, by its file's name."""
    names = (
        dashboard.QueryVariable("dataset")
        .datasource(SOURCE)
        .query("label_values(lakesieve_table_up, table)")
        .refresh(VariableRefresh.ON_DASHBOARD_LOAD)
    )
    files = {}
    for name, panels, variables in (("fleet", fleet(), []), ("dataset", dataset(), [names])):
        own = dashboard.Dashboard(f"lakesieve: {name}").uid(f"lakesieve-{name}").tags(["lakesieve"])
        own = own.time("now-7d", "now").refresh("1m")
        for variable in (dashboard.DatasourceVariable("datasource").type("prometheus"), *variables):
            own = own.with_variable(variable)
        for one in panels:
            own = own.with_panel(one)
        files[f"{name}.json"] = JSONEncoder(sort_keys=True, indent=1).encode(own.build()) + "\n"
    return files


if __name__ == "__main__":
    for name, text in built().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text, encoding="utf-8")
