import io
from datetime import UTC, datetime

import pytest

from reliant.lib.dates import parse_time
from reliant.lib.jsonlines import BadLine, records


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_records_come_with_their_line_numbers_however_the_file_was_saved(ending):
    file = io.BytesIO(ending.join(['{"a": "é\u2028"}', " ", '\ufeff{"a": 2}']).encode("utf-8-sig"))
    assert list(records(file)) == [(1, {"a": "é\u2028"}), (3, {"a": 2})]
    assert not file.closed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n{"a": }', r"Line 2: Not valid JSON: Expecting value \(column 7\)"),
        (b"{}\n\n[{}]", "Line 3: Not an object"),
        ('{}\n{"a": "é"}'.encode("cp1252"), "Line 2: Not UTF-8"),
        ("{}".encode("utf-16-le"), "Line 1: Not UTF-8"),
    ],
)
def test_a_fault_names_its_line(content, message):
    with pytest.raises(BadLine, match=message):
        list(records(io.BytesIO(content)))


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-31T14:05:00Z",
        "2025-03-31 11:05:00-03",
        " 2025-03-31 14:05 ",
        "2025-03-31 14:05:00 UTC",
        "2025/03/31 14:05",
        "31.03.2025 14:05",
        "3/31/2025 2:05 PM",
        "Mon, 31 Mar 2025 14:05:00 GMT",
        "Mon Mar 31 2025 16:05:00 GMT+0200 (Central European Summer Time)",
        1743429900,
        "1743429900000",
    ],
)
def test_any_clear_spelling_of_a_time_is_read(spelling):
    assert parse_time(spelling) == datetime(2025, 3, 31, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("01/02/2025", "day or the month first"),
        ("2025-03-31 14:05 CST", "unclear time zone"),
        *((text, "not a date") for text in ("March 2025", "31/03/25", "2025-02-30", 45747, True)),
        ("Monday September 2022", "not a date"),
        ("0001-01-01T00:00+05:00", "not a date"),
    ],
)
def test_an_unclear_time_is_never_guessed(spelling, message):
    with pytest.raises(ValueError, match=message):
        parse_time(spelling)
