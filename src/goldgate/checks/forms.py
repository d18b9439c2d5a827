"""Pieces of JSON Schema for the values that cases give their checks."""

from goldgate.records.cases import JsonSchema

TEXT: JsonSchema = {"$ref": "#/$defs/text"}  # written in the case, or read from a file
COUNT: JsonSchema = {"type": "integer", "minimum": 0}
FLAG: JsonSchema = {"type": "boolean"}
OBJECT: JsonSchema = {"type": "object"}


def either(*forms: JsonSchema) -> JsonSchema:
    return {"anyOf": [part for form in forms for part in form.get("anyOf", [form])]}


def one_or_more(item: JsonSchema) -> JsonSchema:
    return either(item, {"type": "array", "items": item})


def record(required: str, **properties: JsonSchema) -> JsonSchema:
    """Return the schema of an object with only these properties, of which one is required."""
    closed = {"required": [required], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}
