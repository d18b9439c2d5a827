"""The syntax tree of YAML, from PyYAML's node graph, which has lines and builds no objects."""

from collections.abc import Iterator

import yaml

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

_MOST_NODES = 500_000  # aliases of aliases can make a small file enormous
_MOST_DEPTH = 200  # the C composer recurses without a limit of its own


def parse(data: bytes) -> Node:
    """Return one tree for all the documents in a file, or raise UnparsableError."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_depth(yaml.parse(data, loader))
        budget = iter(range(_MOST_NODES))
        documents = [_convert(root, budget) for root in yaml.compose_all(data, loader)]
    except yaml.YAMLError as error:
        raise UnparsableError from error
    return Node(Role.OTHER, "documents", 1, data.count(b"\n") + 1, documents)


def _check_depth(events: Iterator[yaml.Event]) -> None:
    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MOST_DEPTH:
            raise UnparsableError


def _convert(source: yaml.Node, budget: Iterator[int]) -> Node:
    """Return the node for a YAML node. Each takes one item from `budget`."""
    if next(budget, None) is None:
        raise UnparsableError
    line = source.start_mark.line + 1
    node = Node(Role.OTHER, source.tag, line, line)
    if isinstance(source, yaml.ScalarNode):
        node.role, node.text, node.token = Role.TEXT, source.value, f"{source.tag} {source.value}"
        node.end_line = max(line, source.end_mark.line + bool(source.end_mark.column))
        return node
    if isinstance(source, yaml.MappingNode):
        node.role = Role.MAPPING
        node.children = [_pair(_convert(k, budget), _convert(v, budget)) for k, v in source.value]
    else:
        node.role, node.children = Role.LIST, [_convert(item, budget) for item in source.value]
    node.end_line = max([line, *(child.end_line for child in node.children)])
    return node


def _pair(key: Node, value: Node) -> Node:
    if key.role is not Role.TEXT:
        raise UnparsableError  # `{{ .Values.x }}` is valid YAML, but the file is a template
    return Node(Role.BINDING, "pair", key.line, value.end_line, [key, value], key.text)
