"""Holds docs/spec.schema.json to the parser, which lists its choices when it meets nonsense."""

import json
import re

import jsonschema
import pytest
import sureload
import yaml

NONSENSE = "q" * 30


@pytest.fixture
def schema(root):
    return json.loads((root / "docs/spec.schema.json").read_text())


def parse(spec):
    return sureload._native.Spec.from_json(json.dumps(spec), ".")


def choice_points(schema, node, wrap):
    """Each set of keys or words in the schema, with a spec that has nonsense in their place."""
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    for option in node.get("anyOf", []):
        if "enum" not in option:
            yield from choice_points(schema, option, wrap)
    if "enum" in node:
        yield node["enum"], wrap(NONSENSE)
    if "properties" in node:
        yield node["properties"], wrap({NONSENSE: 1})
    children = node.get("properties", {})
    if isinstance(node.get("additionalProperties"), dict):
        children = {"0": node["additionalProperties"]}
    for key, child in children.items():
        yield from choice_points(schema, child, lambda value, key=key: wrap({key: value}))


def test_the_file_is_the_generated_one(root):
    text = (root / "docs/spec.schema.json").read_text()
    assert text == sureload._native.spec_schema(), "run `./run schema`"


def test_keys_and_words_are_the_parsers(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    points = list(choice_points(schema, schema, lambda value: value))
    assert len(points) > 25
    # These the parser knows, and then refuses in that place.
    refused = (
        {"chw", "shuffle_points"},
        {"keep", "drop_rows", "fill"},
        set(schema["$defs"]["dtype"]["enum"]) - {"float16", "bfloat16"},
    )
    for words, spec in points:
        with pytest.raises(sureload.SpecError, match="the choices are") as error:
            parse(spec)
        known = set(str(error.value).rpartition("the choices are ")[2].split(", "))
        assert set(words) <= known, spec
        assert known - set(words) in (set(), *refused), spec


@pytest.mark.slow
def test_the_manuals_specs_and_their_resolved_forms_are_valid(schema, root):
    texts = [(root / "examples/drive/drive.yaml").read_text()]
    for page in root.glob("docs/*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    fields = {"points": {"path": "{n}"}, "mask": {"path": "{n}"}}
    for spec in ({"fields": fields} | yaml.safe_load(text) for text in texts):
        jsonschema.validate(spec, schema)
        jsonschema.validate(json.loads(parse(spec).to_json()), schema)


@pytest.mark.parametrize(
    "mistake",
    [
        {"fields": {}},
        {"fields": {"x": {}}},
        {"fields": {"x": {"path": "a", "value": "{b}"}}},
        {"fields": {"x": {"path": "a", "check": {"range": [1]}}}},
        {"fields": {"x": {"path": "a", "check": {"values": ["many"]}}}},
        {"fields": {"x": {"path": "a", "transform": [{"resize": 0}]}}},
        {"policy": "keep"},
        {"policy": {"rules": [{"field": "x"}]}},
        {"policy": {"budget": {"fraction": 2}}},
        {"io": {"retries": 101}},
        {"limits": {"file_bytes": "big"}},
    ],
)
def test_both_refuse_mistakes(schema, mistake):
    spec = {"fields": {"x": {"path": "a"}}} | mistake
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, schema)
    with pytest.raises(sureload.SpecError):
        parse(spec)
