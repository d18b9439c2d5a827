"""Pieces of JSON Schema for the values that cases give their checks."""

from goldgate.records.check import JsonSchema

FROM_FILE: JsonSchema = {"$ref": "#/$defs/file"}
TEXT: JsonSchema = {"anyOf": [{"type": ["string", "number"]}, FROM_FILE]}
COUNT: JsonSchema = {"type": "integer", "minimum": 0}
FLAG: JsonSchema = {"type": "boolean"}
OBJECT: JsonSchema = {"type": "object"}


def either(*forms: JsonSchema) -> JsonSchema:
    return {"anyOf": list(forms)}


def one_or_more(item: JsonSchema) -> JsonSchema:
    return either(item, {"type": "array", "items": item})


def record(required: str, **properties: JsonSchema) -> JsonSchema:
    closed = {"required": [required], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}
