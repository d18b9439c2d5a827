"""YAML as promptfoo reads it, which takes for numbers and comments what a cases file would not."""

import json
import re
from typing import Any

import yaml

from goldgate.config.user_files import stray_character_advice
from goldgate.dialects.loose import parse
from goldgate.records import limits
from goldgate.records.errors import UsageError

_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.)([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """YAML 1.2, in which `no` and dates are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} appears twice", key.start_mark)
            seen.add(str(key.value))
        return node


for _name, _pattern in _PLAIN.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)


def read_yaml(text: str, path: str) -> Any:
    """JSON data. Raises UsageError."""
    try:
        size, pieces = 0, []
        for piece in json.JSONEncoder(default=str).iterencode(yaml.load(text, _Loader)):
            if (size := size + len(piece)) > 100 * len(text) + limits.MIB:
                raise ValueError("the aliases repeat too much text")
            pieces.append(piece)
        return parse("".join(pieces))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        stray = stray_character_advice(text, line)
        raise UsageError.at(path, line, f"not valid YAML: {error.problem}{stray}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
