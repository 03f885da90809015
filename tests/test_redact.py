import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import SHARED, chat, cli, documents
from lakesieve import InputError

SECRETS = ["wang.fang@mail.cn", "13987654321", "4539578763621486", "EMP-20481", "81.2.69.142"]
EMAIL, PHONE, CARD, STAFF, IP = SECRETS
CONFIG = "redact:\n  patterns:\n    staff: EMP-20481|EMP-[0-9]{5}\nhtml:\n  fields: page\n"


def every_byte(lake):
    for path in filter(lambda path: path.is_file(), lake.rglob("*")):
        yield path.read_bytes().decode(errors="replace")
        if path.suffix == ".parquet":
            yield str(pq.ParquetFile(path).read().to_pylist())


def test_a_redacted_value_is_nowhere_in_the_lake_or_the_output(lakes):
    call = {"function": {"name": "send", "arguments": json.dumps({"to": f"亲\n{EMAIL}"})}}
    turn = {"role": "assistant", "content": None, "tool_calls": [call], "name": EMAIL}
    rows = [
        {"text": f"Mail {EMAIL}\r\nor call {PHONE}\u200b", "note": STAFF, "Note": CARD},
        {"text": f"Mail {EMAIL}\r\nor call {PHONE}", "meta": {EMAIL: [IP]}, "phone": int(PHONE)},
        {"messages": [chat(f"电话{PHONE}", "")["messages"][0], turn], "label": EMAIL},
        {"instruction": f"Pay with {CARD}", "input": IP, "output": ""},
        {"prompt": "Who?", "chosen": STAFF, "rejected": STAFF},
        {"text": "a page", "page": f'<a href="mailto:{EMAIL}">wang.fang<b>@</b>mail.cn</a>'},
        {"messages": [{"role": EMAIL, "content": PHONE}]},
        {EMAIL: PHONE},
        *documents(*"abcdef"),
    ]
    rows = [row | {"key": f"{n}.{EMAIL}"} for n, row in enumerate(rows)]
    lines = "\n".join([*map(json.dumps, rows), f'{{"text": "{PHONE} cut off', f'{{"text": "{IP}'])
    source = lakes.file(lines.encode() + b'\xff"}')
    table = {"text": [f"From {IP}"], "key": ["k"], "people": [[{"mail": EMAIL}]]}
    pq.write_table(pa.table(table), parquet := lakes.folder / "rows.parquet")
    options = ["--id", "key", "--config", lakes.file(CONFIG, "config.yaml"), "--json"]
    done = cli("curate", source, parquet, "--out", lake := lakes.folder / "lake", *options)
    assert (
        json.loads(done.stdout)["rows"] | {"input": 17, "kept": 11}
        == json.loads(done.stdout)["rows"]
    )
    haystack = "".join([done.stdout, done.stderr, *every_byte(lake)])
    assert "[PHONE_1] cut off" in haystack
    assert [secret for secret in [*SECRETS, "wang.fang"] if secret in haystack] == []


def test_an_error_message_quotes_no_personal_data(lakes):
    with pytest.raises(InputError, match=r"\[EMAIL_1\]") as raised:
        lakes.curate(lakes.file(f"{EMAIL},hello\n", "rows.csv"))
    assert EMAIL not in str(raised.value)


def test_one_value_has_one_placeholder_throughout_a_record(lakes):
    def record(one, other):
        return {"instruction": f"Mail {one}", "input": f"cc {other}", "output": f"{other} {one}"}

    run = lakes.curate([record(EMAIL, "li@mail.cn")])
    assert run.records == [record("[EMAIL_1]", "[EMAIL_2]")]
    (finding,) = run.table("findings")
    assert json.loads(finding["detail"])[1] == {
        "field": "input",
        "before": "(email)",
        "after": "[EMAIL_2]",
    }
    assert run.table("signals")[0]["personal_data_density"] > 0.5


def test_tool_calls_and_code_get_stand_ins_of_valid_form(lakes):
    def records(email, phone):
        call = {"function": {"name": "send", "arguments": {"to": email, "phone": int(phone)}}}
        calling = chat(f"Write to {email} or call {phone}", "Done.")
        calling["messages"][1]["tool_calls"] = [call]
        return [calling, chat(f"Validate {email}", f'```python\ncheck("{email}")\n```')]

    assert lakes.curate(records(EMAIL, PHONE)).records == records(
        "user1@example.com", "12025550101"
    )


def test_rows_that_differed_only_in_a_value_become_duplicates_with_their_own_ids(lakes):
    rows = [
        {"text": f"Write to {name}@mail.cn", "user": f"{name}@mail.cn"} for name in ("li", "wu")
    ]
    run = lakes.curate(rows, id="user")
    assert run.found("drop") == [(2, "exact_duplicate", 1)]
    assert run.data[0]["_id"].startswith("anon")


def test_ids_from_an_unredacted_lake_get_pseudonyms(lakes):
    first = lakes.dedup([{"text": "a", "user": EMAIL}], id="user")
    assert EMAIL not in "".join(every_byte(lakes.curate(first.lake).lake))


def test_kinds_can_be_chosen_or_all_switched_off(lakes):
    rows = documents(f"{EMAIL} {PHONE}")
    assert lakes.curate(rows, redact={"kinds": "phone"}).records == documents(f"{EMAIL} [PHONE_1]")
    assert lakes.curate(rows, redact={"enabled": False}).records == rows


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"enabled": False}), ({"enabled": False}, {}), ({"kinds": ["email"]}, {})],
)
def test_redacted_and_unredacted_rows_never_share_a_lake(lakes, first, second):
    lakes.curate(documents("a"), "lake", redact=first)
    with pytest.raises(InputError, match=r"redacted.*new folder"):
        lakes.curate(documents("a"), "lake", redact=second, replace=True)


def test_a_pattern_that_could_take_exponential_time_does_not(lakes):
    rows = documents("a" * 5000 + "!")
    options = {"redact": {"patterns": {"slow": "(a+)+$"}}, "quality": {"looping": "off"}}
    assert lakes.curate(rows, **options).records == rows
    with pytest.raises(InputError, match="not valid RE2"):
        lakes.curate(rows, redact={"patterns": {"bad": "(?=a)"}})


@pytest.mark.skipif(not SHARED.exists(), reason="GSM8K is not here")
def test_maths_is_untouched(lakes):
    run = lakes.curate(SHARED / "leakage" / "gsm8k_train.jsonl")
    assert run.summary["checks"]["redact"]["metrics"]["edits"] <= 7


def test_a_column_that_is_named_after_a_person_is_refused(lakes):
    with pytest.raises(InputError, match=r"column '\[EMAIL_1\]' holds personal data"):
        lakes.curate([{"text": "a", EMAIL: 1}])


def test_a_value_that_only_another_field_gives_away_is_in_no_id_or_diff(lakes):
    row = {"id": "4155552671", "text": '<p data-n="4155552671">hi</p>', "phone": "4155552671"}
    run = lakes.curate([row], id="id", html={"fields": "text"})
    assert "4155552671" not in "".join(every_byte(run.lake))


@pytest.mark.parametrize("kind", [pa.int32(), pa.float64(), pa.decimal128(21, 2)])
def test_phone_numbers_in_a_column_of_numbers(lakes, kind):
    numbers = pa.array([23456789, None]).cast(kind)
    table = pa.table({"text": ["a", "b"], "tel": numbers, "count": [12345678, 1]})
    pq.write_table(table, path := lakes.folder / "rows.parquet")
    assert [(r["tel"], r["count"]) for r in lakes.curate(path).data] == [
        (5550101, 12345678),
        (None, 1),
    ]
