"""Reading a cases file."""

from functools import lru_cache

from msgspec.structs import replace

from goldgate.config import fields
from goldgate.config.jsonl import parse_object, read_sources
from goldgate.records.cases import Case
from goldgate.suite.case_record import read_case


def parse_cases(data: bytes, path: str) -> list[Case]:
    """Every case, drafts included. One UsageError lists all the bad lines."""
    first_seen: dict[str, int] = {}

    def build(source: str, line: int) -> Case:
        case = _parse_case(source)
        fields.claim_id(first_seen, case.id, line)
        return replace(case, line=line, path=path)

    return read_sources(data, path, build)


@lru_cache(maxsize=100_000)  # base and head share nearly every line
def _parse_case(source: str) -> Case:
    return read_case(parse_object(source))
