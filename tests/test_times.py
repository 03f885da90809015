from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lakesieve import InputError
from lakesieve.records.times import instants, shown

SPELLINGS = [
    "2024-01-15T09:30:00+08:00",
    "2024-01-15 01:30Z",
    "2024-01-15 09:30",
    " 2024/1/15 9:30 ",
    "15/01/2024 09:30",
    "01/15/2024 9:30 AM",
    "Jan 15, 2024 09:30",
    "Mon, 15 Jan 2024 01:30:00 GMT",
    "15 Jan 2024 09:30 UTC+8",
    "2024年1月15日 9时30分",
    "20240115093000",
    "1705282200",
    "1705282200000",
]


def in_utc(values, zone="Asia/Shanghai"):
    found = instants(pa.array(values), zone, "it").to_pylist()
    return [value and shown(value) for value in found]


@pytest.mark.parametrize(
    "values",
    [
        SPELLINGS,
        *([own] for own in SPELLINGS),
        [1705282200],
        [1705282200.0],
        [datetime(2024, 1, 15, 9, 30)],
        [datetime(2024, 1, 15, 1, 30, tzinfo=UTC)],
    ],
)
def test_spellings_of_one_time(values):
    assert in_utc([*values, None]) == ["2024-01-15T01:30:00+00:00"] * len(values) + [None]


def test_a_date_starts_at_midnight_in_the_zone():
    assert in_utc([date(2024, 1, 15)], "-05:00") == in_utc(["2024-01-15T05:00Z"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024", "ambiguous"),
        ("2024", "ambiguous"),
        ("2024-01-05 10:00 CST", "not a time"),
        ("soon", "not a time"),
        ("2024-01-05", "no time zone"),
    ],
)
def test_what_could_mean_two_times_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        in_utc([text], None)


@given(st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1)), st.integers(-720, 840))
def test_offsets_agree_with_datetime(time, minutes):
    aware = time.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=minutes)))
    for text in (aware.isoformat(), aware.strftime("%d %b %Y %H:%M:%S %z")):
        assert in_utc([text]) == [aware.astimezone(UTC).isoformat()]
