"""The formats of contracts, and the `contract` commands."""

import json
import socket
from datetime import date, datetime

import jsonschema
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lakes import ROOT, SAMPLE, SHARED, cli, field, odcs
from lakesieve import InputError
from lakesieve.contracts import json_schema, loading
from lakesieve.contracts.breaches import Checker
from lakesieve.jobs.suggesting import suggested
from lakesieve.records.options import Reading
from lakesieve.records.readers import reader_of
from lakesieve.records.schemas import SchemaPlan
from test_gate import parquet
from test_layouts import LAYOUTS
from test_sources import typed_table

public = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")


def failing(path, schema):
    """The positions of the records that break it, read as `gate` reads them."""
    reader = reader_of(path, Reading().unconverted())
    plan = SchemaPlan.of(reader.fields(), reader.kinds())
    for _ in range(2):
        (chunk,) = reader.chunks(reader.whole, plan.schema)
        plan = plan.widened(chunk.kinds)
    return {
        breach.row for breach in Checker(json_schema.contract_of(schema, "")).breaches(chunk.batch)
    }


@public
def test_every_case_of_the_official_suite(lakes):
    cases = 0
    for file in sorted((SHARED / "contracts/json-schema-suite").iterdir()):
        for group in json.loads(file.read_bytes()):
            schema, tests = group["schema"], group["tests"]
            inner = json.loads(json.dumps(schema).replace('"#/', '"#/properties/v/'))
            forms = [
                ({"properties": {"v": inner}}, [{**t, "data": {"v": t["data"]}} for t in tests])
            ]
            forms.append((schema, [test for test in tests if type(test["data"]) is dict]))
            for own, some in (form for form in forms if form[1]):
                found = failing(lakes.file([test["data"] for test in some]), own)
                assert found == {n for n, t in enumerate(some) if not t["valid"]}, group[
                    "description"
                ]
                cases += len(some)
    assert cases > 600


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 3)
    | st.sampled_from([0.5, 2.0, "", "a", "12", "好"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
KEYWORDS = {
    "type": st.sampled_from(
        ["integer", "number", "string", "array", ["object", "null"], "boolean"]
    ),
    "minimum": st.integers(-1, 1),
    "maxLength": st.integers(0, 1),
    "enum": st.lists(VALUES, min_size=1, max_size=3),
    "pattern": st.sampled_from(["^[a-z]*$", "[0-9]"]),
    "required": st.just(["a"]),
    "items": st.just({"type": "integer"}),
}
FIELDS = st.lists(st.sampled_from([*KEYWORDS]), max_size=2).flatmap(
    lambda names: st.fixed_dictionaries({name: KEYWORDS[name] for name in names})
)


@settings(max_examples=200)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["a", "b", "C", "c"]), VALUES), min_size=2, max_size=6
    ),
    st.fixed_dictionaries(
        {"properties": st.dictionaries(st.sampled_from("ab"), FIELDS)},
        optional={"required": st.just(["b"]), "additionalProperties": st.booleans()},
    ),
)
def test_agreement_with_another_validator(tmp_path_factory, records, schema):
    path = tmp_path_factory.getbasetemp() / "records.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    other = jsonschema.Draft202012Validator(schema)
    assert failing(path, schema) == {n for n, own in enumerate(records) if not other.is_valid(own)}


def test_draft_07_formats_and_severities(lakes):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"mail": {"format": "email", "x-tolerance": 0.5}},
        "properties": {
            "to": {"$ref": "#/definitions/mail"},
            "pair": {"items": [{"type": "integer"}], "x-severity": "warning"},
        },
    }
    run = lakes.gate([{"to": "a@corp.org", "pair": ["x"]}, {"to": "nobody"}], schema)
    assert (run.summary["verdict"], run.removed, len(run.found("review"))) == (
        "warn",
        {2: "mail.format"},
        1,
    )


def test_a_null_in_a_table_is_no_value_unless_the_schema_allows_null(lakes):
    types = {"a": {"type": "integer"}, "b": {"type": ["integer", "null"]}, "c": {"type": "integer"}}
    source = parquet(lakes, **dict.fromkeys("abc", pa.array([None, 1])))
    assert lakes.gate(source, {"properties": types, "required": ["b", "c"]}).broken == {
        1: ["c.required"]
    }


def test_a_remote_reference_is_never_fetched(lakes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        with pytest.raises(InputError, match="never fetched"):
            lakes.gate([{"a": 1}], {"properties": {"a": {"$ref": address}}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


HEADING = """apiVersion: v3.1.0
kind: DataContract
id: x
version: 1.0.0
schema:
- name: t
  properties:
  - name: a
"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            HEADING + "    requierd: true\n",
            r"line 9, at schema\[0\].properties\[0\].requierd: .*'required'",
        ),
        (
            HEADING + "    logicalType: string\n    logicalTypeOptions: {maxLenght: 1}\n",
            "line 10.*'maxLength'",
        ),
        (HEADING + "    logicalType: text\n", "line 9.*logicalType"),
        (HEADING + "    quality:\n    - {metric: nullValues, mustbe: 0}\n", "'mustBe'"),
        (HEADING + "    quality:\n    - {metric: nullValues}\n", "give one of mustBe"),
        (
            HEADING + "    quality:\n    - {metric: nullValues, mustBe: 0, severity: eror}\n",
            "severity 'eror'",
        ),
        (
            HEADING
            + "    quality:\n    - {metric: invalidValues, mustBe: 0, arguments: {values: []}}\n",
            "'validValues'",
        ),
        (
            HEADING + "    quality:\n    - {type: sql, query: SELECT 1, mustBe: 0, id: mine}\n",
            "mine: SQL is not run",
        ),
        (
            HEADING + "    logicalType: string\n    logicalTypeOptions: {pattern: '('}\n",
            "a.pattern",
        ),
        (HEADING + "    unique: true\n    unique: false\n", "'unique' stands twice"),
        ("properties:\n  a:\n    minimun: 1\n", "line 3, at properties.a.minimun: .*'minimum'"),
        ("properties:\n  a: {format: emial}\n", "Unknown format"),
        (
            "$schema: http://json-schema.org/draft-07/schema#\nprefixItems: []\n",
            "not a keyword of draft-07",
        ),
        ("x-tolerence: 0.1\n", "'x-tolerance'"),
        ("a: &a [*a]\n", "nested over"),
        ("", "it is not ODCS"),
        ("expectations:\n- {type: expect_a_miracle}\n", r"expectations\[0\]"),
        ("expectations:\n- {type: expect_column_to_exist, kwargs: {colum: a}}\n", "colum"),
    ],
)
def test_a_faulty_contract_is_an_error_with_its_place(lakes, text, cause):
    with pytest.raises(InputError, match=cause):
        loading.load(lakes.file(text, "contract.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["contract.yaml", "contract.json"])
def test_contracts_as_editors_save_them(lakes, name, encoding):
    text = json.dumps({"required": ["价格"]}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert "价格.required" in loading.load(lakes.file(text.encode(encoding), name)).rules


@public
def test_the_standards_examples_load_and_what_cannot_be_enforced_is_named():
    folder = SHARED / "contracts/odcs"
    done = cli("contract", "lint", *sorted(folder.iterdir()))
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 7)
    assert {line.rpartition(": ")[2] for line in done.stderr.splitlines()} == {
        "the engine soda is not run",
        "a foreign key needs the other table",
    }
    with pytest.raises(InputError, match=r"cannot be enforced.*soda"):
        loading.load(folder / "column-custom.odcs.yaml")
    with pytest.raises(InputError, match="tbl, receivers: choose one with --table"):
        loading.load(folder / "full-example.odcs.yaml")


@pytest.mark.parametrize(
    ("described", "good", "bad"),
    [
        (
            field("a", "integer", {"format": "u8", "multipleOf": 5}),
            [0, 255, None],
            [256, 3, 2.5, "5", True],
        ),
        (field("a", physicalType="VARCHAR(2)"), ["好的"], ["abc", 1]),
        (field("a", physicalType="decimal(4,2)"), [99.99, 0.07, 1], [100, 1.234]),
        (field("a", "string", {"format": "uuid"}), ["53581432-6c55-4ba2-a65f-72344a91553a"], ["5"]),
        (field("a", enum=[{"value": "no"}, {"value": 1}]), ["no", 1, None], ["1", False]),
        (
            field("a", "date", {"exclusiveMinimum": "2020-01-01"}),
            ["2020-02-29"],
            ["2020-01-01", "2021-02-30", 5],
        ),
        (
            field("a", "date", {"format": "dd/MM/yyyy", "maximum": "31/01/2020"}),
            ["02/01/2020"],
            ["01/02/2020", "2020-01-02"],
        ),
        (
            field(
                "a",
                "timestamp",
                {"maximum": "2020-01-01T00:00:00Z", "defaultTimezone": "Asia/Shanghai"},
            ),
            ["2020-01-01 08:00:00", "2019-12-31T19:00:00-05:00"],
            ["2020-01-01 08:00:01", "soon"],
        ),
        (field("a", "time", {"minimum": "09:00:00"}), ["09:00"], ["08:59:59", "25:00"]),
        (
            field(
                "a", "array", {"maxItems": 2}, items={"logicalType": "integer", "required": True}
            ),
            [[], [1, 2]],
            [[1, 2, 3], [None], ["1"]],
        ),
        (
            field(
                "a", "object", {"required": ["c"]}, properties=[field("b", "integer", unique=True)]
            ),
            [{"b": 1, "c": 0}, {"b": None, "c": 0}, None],
            [{"b": 2}, {"b": 3, "c": None}, {"b": "x", "c": 0}, {"b": 1, "c": 1}],
        ),
        (field("a", quality=[{"rule": "validValues", "validValues": ["x"]}]), ["x", None], ["y"]),
        (field("a", quality=[{"metric": "missingValues", "mustBe": 0}]), ["x"], ["", None]),
    ],
)
def test_odcs_fields(lakes, described, good, bad):
    run = lakes.gate([{"a": value} for value in good + bad], odcs(described))
    assert sorted(run.removed) == list(range(len(good) + 1, len(good + bad) + 1))


def test_odcs_times_in_typed_columns_and_physical_names(lakes):
    day = field("day", "date", {"format": "dd/MM/yyyy", "minimum": "02/01/2020"}, physicalName="D")
    contract = odcs(day, field("at", "timestamp", {"maximum": "2020-01-01 12:00:00"}))
    times = [datetime(2020, 1, 1, hour) for hour in (12, 12, 13)]
    source = parquet(lakes, d=[date(2020, 1, n) for n in (2, 1, 2)], at=times)
    assert lakes.gate(source, contract).broken == {2: ["day.minimum"], 3: ["at.maximum"]}


@pytest.mark.parametrize(
    ("limit", "verdict", "removed"),
    [
        ({"mustBe": 0}, "fail", 2),
        ({"mustBe": 2}, "pass", 0),
        ({"mustNotBe": 2}, "fail", 0),
        ({"mustBeLessThan": 20, "unit": "percent"}, "fail", 2),
        ({"mustBeLessOrEqualTo": 20, "unit": "percent"}, "pass", 2),
        ({"mustBeGreaterThan": 2}, "fail", 0),
        ({"mustBeGreaterOrEqualTo": 2}, "pass", 0),
        ({"mustBeBetween": [1, 3]}, "pass", 0),
        ({"mustNotBeBetween": [1, 3], "severity": "warning"}, "warn", 0),
    ],
)
def test_library_metrics_and_their_operators(lakes, limit, verdict, removed):
    rows = [{"a": n, "b": max(n, 2), "c": 1} for n in range(8)] + [
        {"b": 8, "c": 1},
        {"b": 8, "c": 2},
    ]
    nulls = odcs(field("a", quality=[{"metric": "nullValues", **limit}]))
    repeats = odcs(
        quality=[{"metric": "duplicateValues", "arguments": {"properties": ["b", "c"]}, **limit}]
    )
    for run in (lakes.gate(rows, contract) for contract in (nulls, repeats)):
        assert (run.summary["verdict"], len(run.removed)) == (verdict, removed)


def expect(kind, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs}


def test_a_suite_runs_through_great_expectations_with_no_cap_on_rows(lakes):
    suite = [expect("column_values_to_be_between", column="n", min_value=432, mostly=0.5)]
    suite += [expect("column_median_to_be_between", column="n", min_value=499, max_value=500)]
    source = lakes.file("N,code\n" + "".join(f"{n},00{n}\n" for n in range(1000)), "rows.csv")
    suite += [expect("column_values_to_match_regex", column="code", regex="^00")]
    run = lakes.gate(source, {"name": "mine", "expectations": suite})
    assert (run.summary["verdict"], sorted(run.removed)) == ("pass", list(range(1, 433)))
    suite[1]["kwargs"]["max_value"] = 499
    failed = lakes.gate(source, {"name": "mine", "expectations": suite})
    assert failed.summary["messages"] == ["n.expect_column_median_to_be_between: it observed 499.5"]


@pytest.mark.parametrize("column", ["text", "absent"])
def test_an_expectation_that_crashes_fails_the_gate_at_any_severity(lakes, column):
    own = expect("column_mean_to_be_between", column=column, min_value=0) | {"severity": "info"}
    summary = lakes.gate([{"text": "a"}], {"expectations": [own]}).summary
    assert (summary["verdict"], summary["checks"]["contract"]["status"]) == ("fail", "error")


def test_expectations_follow_the_contracts_types_names_and_tolerance(lakes):
    def custom(kind, **kwargs):
        return [{"type": "custom", "engine": "gx", "implementation": expect(kind, **kwargs)}]

    zips = field("zip", "string", quality=custom("column_value_lengths_to_equal", value=5))
    sizes = field(
        "size",
        "integer",
        physicalName="n",
        quality=custom("column_values_to_be_between", max_value=600),
    )
    source = lakes.file("zip,n\n12345,00501\n,abc\n54321,601\n11111,\n", "rows.csv")
    run = lakes.gate(source, odcs(zips, sizes), tolerance=0.25)
    assert run.broken == {2: ["size.type"], 3: ["size.expect_column_values_to_be_between"]}
    assert run.summary["verdict"] == "pass"


def test_expectations_as_custom_rules_and_against_published_rows(lakes):
    old_style = {"expectation_type": "expect_column_values_to_be_unique", "kwargs": {"column": "a"}}
    lakes.file(
        json.dumps({"expectation_suite_name": "old", "expectations": [old_style]}), "suite.json"
    )
    bodies = [
        "type: expect_table_row_count_to_be_between\nkwargs:\n  minValue: 2\n",
        {"suite": "suite.json"},
    ]
    contract = odcs(
        quality=[
            {"type": "custom", "engine": "greatExpectations", "implementation": b} for b in bodies
        ]
    )
    assert not lakes.gate([{"a": 1}], contract, "lake").summary["published"]
    assert lakes.gate([{"a": 1}, {"a": 2}], contract, "lake").summary["published"]
    run = lakes.gate([{"a": 3}, {"a": 2, "b": 1}], contract, "lake", append=True)
    assert (run.summary["verdict"], list(run.removed)) == ("fail", [2])


@pytest.mark.parametrize(
    ("new", "status", "line"),
    [
        (
            odcs(
                field("a", "string"), field("b", "object", properties=[field("c", required=True)])
            ),
            0,
            "compatible: b is new and optional",
        ),
        (
            odcs(field("a", "string", quality=[{"metric": "nullValues", "mustBe": 0}])),
            1,
            "breaking: a is now required",
        ),
        (odcs(), 1, "breaking: a was removed"),
        (
            odcs(field("a", "string", required=True), version="1.9.0"),
            1,
            "breaking: a is now required",
        ),
        (
            odcs(field("a", "integer"), version="2.0.0"),
            0,
            "breaking: a changed from string to integer",
        ),
        (
            {"version": "1.0.1", "properties": {"a": {"type": "string"}}, "required": ["z"]},
            1,
            "breaking: z is new and required",
        ),
    ],
)
def test_diff(lakes, new, status, line):
    files = [
        lakes.file(json.dumps(own), f"{n}.json")
        for n, own in enumerate([odcs(field("a", "string")), new])
    ]
    done = cli("contract", "diff", *files)
    assert (done.returncode, done.stdout.splitlines()[0]) == (status, line)


def test_data_passes_the_contract_that_is_suggested_for_it(lakes):
    lines = (
        f"{n},00{n},{'no' if n % 2 else '1e3'},{n / 2},2024-01-{n % 28 + 1:02},{n or ''}\n"
        for n in range(40)
    )
    table = lakes.file("n,zip,flag,x,day,gap\n" + "".join(lines), "rows.csv")
    mixed = [
        {"a": 1, "b": float("nan"), "c": {"d": [1, None]}},
        {"A": "x", "b": 1, "c": {"d": None}},
    ]
    typed = parquet(
        lakes, **dict(zip(typed_table().column_names, typed_table().columns, strict=True))
    )
    for source in (
        table,
        typed,
        lakes.file(mixed),
        lakes.file([record for _, record, _ in LAYOUTS]),
    ):
        contract = lakes.file(suggested([str(source)], {}), "suggested.yaml")
        assert lakes.gate(source, contract).summary["messages"] == []
    outline = loading.load(lakes.file(suggested([str(table)], {}), "suggested.yaml")).outline
    assert [(*own["type"], own["required"]) for own in outline.values()] == [
        *((kind, True) for kind in ("integer", "string", "string", "number", "date")),
        ("integer", False),
    ]


def test_suggest_never_overwrites_a_file():
    done = cli("contract", "suggest", SAMPLE, "--out", ROOT / "README.md")
    assert (done.returncode, "exists" in done.stderr) == (2, True)
