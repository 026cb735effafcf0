import time
import uuid
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.validation import Late, Validator, check_definition, sandbox
from tests.validation.examples import RUNAWAY_PATTERN, RUNAWAY_TEXT, TREE, doubling, nested

ORDER = {
    "type": "object",
    "properties": {
        "paid": {"type": "boolean"},
        "count": {"type": "integer", "minimum": 0},
        "price": {"type": "number", "multipleOf": 0.01},
        "day": {"type": "string", "format": "date"},
        "code": {"type": "string", "pattern": r"^[A-Z]{2}-\d+$"},
        "size": {"enum": ["XS", "S", "M", "L", "XL"]},
        "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
        "lines": {"items": {"required": ["sku"]}},
    },
    "additionalProperties": False,
}


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr("schemas.validation.validator.MAX_VALIDATION_SECONDS", 0.2)


def errors(definition, value):
    check_definition(definition)
    return Validator(definition).errors(value)


def test_an_ordinary_valid_value_needs_no_child_process(monkeypatch):
    monkeypatch.delattr(sandbox, "run")
    order = {"paid": False, "count": 0, "price": 19.99, "day": "2024-02-29", "code": "AB-1"}
    assert Validator(ORDER).errors(order) == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"paid": "false"}, '/paid: "false" is not of type "boolean"'),
        ({"count": "4"}, '/count: "4" is not of type "integer"'),
        ({"count": True}, '/count: true is not of type "integer"'),
        ({"count": -4}, "/count: -4 is less than the minimum of 0"),
        ({"day": "2023-02-29"}, '/day: "2023-02-29" is not a "date"'),
        ({"size": "m"}, '/size: "m" is not one of ["XS","S","M","L","XL"]'),
        ({"note": 1}, '/note: 1 is not of type "string" or "null"'),
        ({"note": "long"}, '/note: "long" is longer than 3 characters'),
        ({"lines": [{"sku": 1}, {}]}, "/lines/1/sku: this required property is missing"),
        ({"a/b\0": 1}, "/a~1b\ufffd: this property is not allowed"),
        ([], '(root): [] is not of type "object"'),
    ],
)
def test_a_wrong_value_is_never_coerced_and_its_field_is_named(value, message):
    assert errors(ORDER, value) == [message]


def test_nan_is_not_a_number():
    assert "not JSON" in errors(ORDER, {"price": float("nan")})[0]


def test_a_tagged_union_reports_the_member_that_was_meant():
    members = [
        {"properties": {"kind": {"const": kind}}, "required": [field]}
        for kind, field in [("cat", "lives"), ("dog", "breed")]
    ]
    assert errors({"oneOf": members}, {"kind": "dog", "lives": 1}) == [
        "/breed: this required property is missing"
    ]


def test_errors_are_few_and_short():
    found = errors({"items": {"type": "integer"}}, ["x" * 5_000] * 100)
    assert len(found) == 21
    assert found[0].endswith('is not of type "integer"')
    assert found[-1] == "(root): there are more errors than these"
    assert max(map(len, found)) < 320


def test_half_an_emoji_and_dict_subclasses_are_read_as_they_would_be_stored():
    assert errors(ORDER, {"note": "\ud83d"}) == []
    assert errors(ORDER, OrderedDict(count=1)) == []
    assert errors({"const": "\ud83d"}, "\ufffd") == []


def test_a_large_value_gets_the_same_verdict():
    definition = {"uniqueItems": True}
    rows = [{"id": number} for number in range(30_000)]
    assert errors(definition, rows) == []
    assert "non-unique" in errors(definition, [*rows, {"id": 7}])[0]


def test_threads_sharing_validators_each_get_their_own_answer():
    validators = [Validator(TREE) for _ in range(6)]
    with ThreadPoolExecutor(12) as threads:
        found = list(threads.map(lambda n: validators[n % 6].errors({"name": n}), range(200)))
    assert found == [[f'/name: {n} is not of type "string"'] for n in range(200)]


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ({"pattern": RUNAWAY_PATTERN}, RUNAWAY_TEXT),
        ({"not": {"pattern": RUNAWAY_PATTERN}}, RUNAWAY_TEXT),
        ({"patternProperties": {RUNAWAY_PATTERN: False}}, {RUNAWAY_TEXT: 1}),
        ({"propertyNames": {"pattern": RUNAWAY_PATTERN}}, {RUNAWAY_TEXT: 1}),
        ({"items": {"not": {"pattern": RUNAWAY_PATTERN}}}, ["a" * 16 + "!"] * 20_000),
    ],
)
def test_a_runaway_pattern_fails_the_value_and_harms_nothing_else(short_limit, definition, value):
    assert "took too long" in errors(definition, value)[0]
    assert errors(TREE, {"name": "a"}) == []


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ({"items": {"enum": [10**4_000 + n for n in range(100)] + [1.5]}}, [1.5] * 2_000),
        ({"items": {"allOf": [{"minimum": 0.5}] * 5}}, [10**4_000] * 15),
        ({"items": {"enum": [*range(30), 1e-308]}}, [1e-308] * 140),
    ],
)
def test_huge_numbers_are_compared_under_the_time_limit(monkeypatch, definition, value):
    monkeypatch.setattr("schemas.validation.validator.MAX_VALIDATION_SECONDS", 0.001)
    assert "took too long" in errors(definition, value)[0]


def test_a_classic_backtracking_pattern_is_simply_answered():
    assert "does not match" in errors({"pattern": "^(a+)+$"}, RUNAWAY_TEXT)[0]


def test_recursion_with_fan_out_still_gives_a_verdict(short_limit):
    branch = {"type": "array", "items": {"$ref": "#"}}
    assert errors({"anyOf": [branch, branch]}, nested(90, lambda inner: [inner], 1)) != []


def test_too_many_errors_to_collect_still_names_the_first(short_limit):
    definition = doubling(12, {"items": {"type": "string"}})
    assert errors(definition, [1] * 5_000) == ['/0: 1 is not of type "string"']


def test_a_child_that_died_while_idle_is_replaced():
    validator = Validator(TREE)
    while not sandbox._pool.idle:  # A child that was slow to start is not kept.
        validator.errors({})
    child = sandbox._pool.idle[-1].process
    child.kill()
    child.wait()
    assert validator.errors({"name": "a"}) == []


def test_ids_and_small_exponents_need_no_child_process(monkeypatch):
    monkeypatch.delattr(sandbox, "run")
    ids = [str(uuid.uuid5(uuid.NAMESPACE_DNS, str(number))) for number in range(200)]
    validator = Validator({"items": {"maximum": 2**63 - 1}, "examples": [ids]})
    assert validator.errors([*ids, '"1e+300', "9" * 40, 1e-05, 0.0012345678901234567]) == []


def test_a_check_that_is_running_or_waiting_ends_at_the_deadline():
    validator, deadline = Validator({"pattern": RUNAWAY_PATTERN}), time.monotonic() + 0.7
    with ThreadPoolExecutor(8) as threads:
        checks = [threads.submit(validator.errors, RUNAWAY_TEXT, deadline) for _ in range(8)]
    assert [type(check.exception()) for check in checks] == [Late] * 8
    assert time.monotonic() < deadline + 3
    assert validator.errors("aa") == []
