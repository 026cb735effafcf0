import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Literal
from urllib.request import urlopen

import pytest
from pydantic import BaseModel, Field

from schemas.validation import BadDefinition, Validator, check_definition
from tests.validation.examples import TREE, doubling, nested


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=0)


class Dog(BaseModel):
    kind: Literal["dog"]
    born: date | None = None


class Owner(BaseModel):
    anything: Any = Field(None, json_schema_extra={"unit": "kg", "note": "a", "x-type": "string"})
    pet: Cat | Dog = Field(discriminator="kind")
    position: tuple[float, float] = (0, 0)
    friends: list["Owner"] = []


ZOD_STYLE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "work": {"format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w'+\-\.]+@[a-z0-9\-\.]+$"},
        "home": {"$ref": "#/properties/work"},
    },
    "additionalProperties": False,
}
EVERY_KIND = {"anyOf": [{"$ref": f"#/$defs/k{kind}"} for kind in range(30)]}
SYNTAX_TREE = {
    **EVERY_KIND,
    "$defs": {
        f"k{kind}": {"properties": {"op": {"const": kind}, "left": EVERY_KIND}}
        for kind in range(30)
    },
}
TEXT = {"type": "string"}
NULLABLE = {"nullable": True}
OPENAPI_NOTES = {"example": "a", "xml": {}, "externalDocs": {}, "readOnly": True, "format": "byte"}


@pytest.mark.parametrize(
    ("definition", "good", "bad"),
    [
        (TREE, {"name": "a", "children": [{"name": "b"}]}, {"name": "a", "children": [{}]}),
        (SYNTAX_TREE, {"op": 3, "left": {"op": 29}}, {"op": 3, "left": {"op": 30}}),
        (Owner.model_json_schema(), {"pet": {"kind": "dog"}}, {"pet": {"kind": "cat"}}),
        (ZOD_STYLE, {"home": "ana@example.com"}, {"home": "a..na@example.com"}),
        ({"pattern": r"^\p{L}+$"}, "João", "J0ão"),
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"properties": {"a": True, "b": False}}, {"a": 1}, {"b": 1}),
        ({"$defs": {"t": {"$anchor": "text", **TEXT}}, "$ref": "#text"}, "a", 1),
        ({"$id": "urn:a", "$defs": {"t": {"$id": "urn:t", **TEXT}}, "$ref": "urn:t"}, "a", 1),
        ({"$defs": {"a/b c": TEXT}, "$ref": "#/$defs/a~1b%20c"}, "a", 1),
        ({"components": {"t": TEXT}, "$ref": "#/components/t"}, "a", 1),
        ({"definitions": {"t": TEXT}, "$ref": "#/definitions/t"}, "a", 1),
        ({"$dynamicAnchor": "n", "type": "array", "items": {"$dynamicRef": "#n"}}, [[]], [1]),
        ({"properties": {"$ref": TEXT, "$id": TEXT, "pattern": TEXT}}, {"$ref": "a"}, {"$ref": 1}),
        ({"const": {"$ref": "nowhere", "pattern": "("}}, {"$ref": "nowhere", "pattern": "("}, {}),
        (
            {"properties": {"dependencies": TEXT, "items": {"prefixItems": [TEXT]}}},
            {},
            {"items": [1]},
        ),
        ({"properties": {"pair": {"items": [TEXT]}}}, {"pair": ["a", 1]}, {"pair": [1]}),
        ({"dependencies": {"card": ["address"]}}, {"address": 1}, {"card": 1}),
        ({"dependencies": {"a": TEXT, "b": ["c"]}}, {"c": 1}, {"b": 1}),
        ({"dependencies": {"b": ["c"], "a": TEXT}}, {"c": 1}, {"a": 1}),
        ({"$schema": "https://json-schema.org/draft-07/schema", "items": [TEXT]}, ["a"], [1]),
        ({"$schema": "http://json-schema.org/schema#", **TEXT}, "a", 1),
        (
            {
                "$schema": "http://json-schema.org/draft-04/schema#",
                "properties": {"n": {"minimum": 0, "exclusiveMinimum": True}},
                "additionalProperties": False,
            },
            {"n": 1},
            {"n": 0},
        ),
        ({"allOf": [{"properties": {"a": True}}], "unevaluatedProperties": False}, {}, {"b": 1}),
        (TEXT | NULLABLE, None, 1),
        (TEXT | {"nullable": False}, "a", None),
        (TEXT | {"x-nullable": True, "enum": ["a"]}, None, "b"),
        ({"$ref": "#/components/t", "components": {"t": TEXT | NULLABLE}}, None, 1),
        ({"$ref": "#/$defs/t", "$defs": {"t": TEXT}} | NULLABLE, None, 1),
        ({"oneOf": [TEXT | NULLABLE, {"const": 1}]} | NULLABLE, None, 2),
        (
            {
                "properties": {
                    "a": {"allOf": [TEXT]} | NULLABLE,
                    "b": {"$ref": "#/properties/a/allOf/0"},
                }
            },
            {"a": None, "b": "x"},
            {"b": None},
        ),
        ({"properties": {"nullable": TEXT}}, {"nullable": "a"}, {"nullable": None}),
        ({"properties": {"number": TEXT}, "propertyOrdering": ["number"]}, {}, {"number": 1}),
        ({"const": NULLABLE}, NULLABLE, None),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"maximum": 9, "exclusiveMaximum": False}, 9, 10),
        (TEXT | OPENAPI_NOTES | {"id": "A", "label": "a", "markdownDescription": "a"}, "a", 1),
        (nested(63, lambda inner: {"items": inner}, TEXT), [], nested(63, lambda v: [v], 1)),
    ],
)
def test_a_legitimate_definition_is_accepted_and_enforced(definition, good, bad):
    check_definition(definition)
    validator = Validator(definition)
    assert validator.errors(good) == []
    assert validator.errors(bad) != []


def test_true_takes_everything_and_false_nothing():
    check_definition(True)
    check_definition(False)
    assert Validator(True).errors(1) == []
    assert Validator(False).errors(1) != []


@pytest.mark.parametrize(
    ("definition", "path", "reason"),
    [
        ('{"type": "string"}', "", "must be a JSON object"),
        ({"properties": {"age": {"type": "int"}}}, "/properties/age/type", "'integer'"),
        ({"properties": {"a": {"required": True}}}, "/properties/a/required", "array"),
        ({"minimum": float("nan")}, "", "not JSON"),
        ({"$schema": "draft-99"}, "/$schema", "not a known draft"),
        ({"items": {"$schema": "draft-99"}}, "/items/$schema", "not a known draft"),
        ({"items": {"$ref": "#/$defs/gone"}}, "/items/$ref", "points to nothing"),
        ({"$ref": "#gone"}, "/$ref", "points to nothing"),
        ({"minimum": 1, "$ref": "#/minimum/a"}, "/$ref", "points to nothing"),
        ({"title": "a", "$ref": "#/title"}, "/$ref", "not a schema"),
        ({"x": {"type": 3}, "$ref": "#/x"}, "/x/type", "3"),
        ({"x": {"$ref": 3}, "$ref": "#/x"}, "/x/$ref", "points to nothing"),
        ({"$ref": "#"}, "/$ref", "back to itself"),
        ({"anyOf": [TEXT, {"not": {"$ref": "#"}}]}, "/anyOf/1/not/$ref", "back to itself"),
        ({"$defs": {"a": {"pattern": "("}}}, "/$defs/a/pattern", "regular expression"),
        ({"patternProperties": {"[": {}}}, "/patternProperties/[", "regular expression"),
        ({"pattern": "((a{999}){999}){999}"}, "/pattern", "too large"),
        (doubling(40, TEXT), "/$defs/d26", "more than 50,000 subschemas"),
        (doubling(40, {"items": {"$ref": "#"}}), "/$defs/d26", "more than 50,000 subschemas"),
        (nested(5_000, lambda inner: {"not": inner}, {}), "", "more than 64 levels"),
        ({"name": "string"}, "/name", '"properties": {"name": {"type": "string"}}'),
        ({"age": {"type": "integer"}}, "/age", '"properties": {"age": {"type": "integer"}}'),
        ({"type": "object", "tags": ["string"]}, "/tags", "list fields as in"),
        ({"properties": {"home": {"city": "string"}}}, "/properties/home/city", "list fields"),
        ({"properties": {"a": TEXT}, "b": TEXT}, "/b", "list fields"),
        (
            {"name": "contact", "schema": TREE["properties"] | {"properties": {}}},
            "/schema",
            "inside",
        ),
        ({"name": "Ana", "age": 3}, "", "constrains nothing"),
        ({"title": "string", "description": "string"}, "", "constrains nothing"),
        ({"$defs": {"a": TEXT}}, "", "constrains nothing"),
        ({"$schema": ZOD_STYLE["$schema"]}, "", "constrains nothing"),
        ({"title": "Contact"}, "", "or {} to take any JSON"),
        ({"type": "object", "propertys": {}}, "/propertys", 'mean "properties"'),
        ({"items": TEXT | {"max_length": 3}}, "/items/max_length", 'mean "maxLength"'),
        ({"items": {"tpye": "string"}}, "/items/tpye", 'mean "type"'),
        ({"type": "object", "Required": ["a"]}, "/Required", 'mean "required"'),
        ({"type": "number", "min": 1}, "/min", 'mean "minimum"'),
        (TEXT | {"nullable": "yes"}, "/nullable", "true or false"),
        ({"exclusiveMinimum": True}, "/exclusiveMinimum", "number"),
        (ZOD_STYLE | {"dependentRequired": {}}, "/dependentRequired", "ignores"),
        ({"description": "a" * 500_000}, "", "longer than 500,000"),
        ({"allOf": [{}] * 5_000}, "", "more than 5,000 subschemas"),
        ({"allOf": [{"pattern": rf"\p{{L}}{{99}}{n}"} for n in range(900)]}, "", "too costly"),
    ],
)
def test_a_bad_definition_is_refused_with_the_path_to_the_fault(definition, path, reason):
    with pytest.raises(BadDefinition, match=reason) as refusal:
        check_definition(definition)
    assert refusal.value.path == path
    assert str(refusal.value).startswith(f"{path or '(root)'}: ")


@pytest.fixture
def schema_server():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"type": "string"}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def ways_to_point_at(folder):
    address = f"{folder}/text.json"
    return [
        {"$ref": address},
        {"$dynamicRef": address},
        {"$schema": address},
        {"$id": f"{folder}/root.json", "$ref": "text.json"},
        {"$defs": {"unused": {"$ref": address}}},
        {"x": {"$ref": address}, "$ref": "#/x"},
    ]


def test_nothing_is_fetched_over_http(schema_server):
    address, requests = schema_server
    for definition in ways_to_point_at(address):
        with pytest.raises(BadDefinition, match=r"outside this schema|not a known draft"):
            check_definition(definition)
        with pytest.raises(BadDefinition):
            Validator(definition)
    urlopen(f"{address}/reachable").close()
    assert requests == ["/reachable"]


def test_nothing_is_read_from_a_file(tmp_path):
    (tmp_path / "text.json").write_text('{"type": "string"}')
    for definition in ways_to_point_at(tmp_path.as_uri()):
        with pytest.raises(BadDefinition, match=r"outside this schema|not a known draft"):
            check_definition(definition)
