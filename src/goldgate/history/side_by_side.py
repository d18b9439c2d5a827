"""One case's answers before and after, in two columns."""

import io
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from msgspec import to_builtins

from goldgate.history import queries
from goldgate.history.case_history import before, newest
from goldgate.history.pages import kind, result_data, when
from goldgate.history.queries import Result
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.secrets import Redactor
from goldgate.report.answers import answer_text
from goldgate.report.plain import inert, plain
from goldgate.store.database import Store
from goldgate.suite.revision import Revision

_LONGEST = 20_000  # characters of one cell


class Side(NamedTuple):
    result: Result
    answer: Answer

    def passages(self) -> dict[str, str]:
        """By label, and not yet redacted."""
        result, answer, entry = self.result, self.answer, self.result.entry
        calls = (f"{call.name} {as_text(call.args)}".removesuffix(" {}") for call in answer.calls)
        return {
            "Run": f"{entry.git_sha[:7]}, {kind(entry)}, {when(entry)}",
            "Model": answer.model or entry.agent_model or "",
            "Result": f"{result.status} {result.tally}",
            "Why": result.reason,
            "Tools": "\n".join(calls) or "(none)",
            "Answer": answer_text(answer),
        }

    def in_private(self) -> dict[str, str]:
        """With the log, which no page that may be shared holds."""
        return self.passages() | {"Printed": self.answer.log}


@dataclass
class Pair:
    suite: str
    case_id: str
    question: str | None
    base: Side | None
    head: Side

    @classmethod
    def read(
        cls, store: Store, suite: str, case_id: str, pr: int | None, today: Revision | None
    ) -> Self:
        head = newest(store, suite, case_id, pr)
        assert head
        base = before(store, suite, case_id, head)
        return cls(
            suite,
            case_id,
            questions(today, suite).get(case_id),
            Side(base, queries.answer(store, base)) if base else None,
            Side(head, queries.answer(store, head)),
        )

    def lines(self) -> Iterator[str]:
        from rich.box import HORIZONTALS
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        yield plain(f"Case {self.case_id} of suite {self.suite}")
        if self.question:
            yield plain(f"Asked (as the case now stands): {self.question}")
        base = self.base.in_private() if self.base else {"Run": "(no earlier run)"}
        sides = (Column(name, overflow="fold", ratio=1) for name in ("Base", "Head"))
        table = Table("", *sides, box=HORIZONTALS, show_edge=False, expand=True, pad_edge=False)
        for label, head in self.head.in_private().items():
            if any(cells := (base.get(label, ""), head)):
                row = (Text(_paragraphs(cell)) for cell in cells)
                table.add_row(label, *row, end_section=label in ("Why", "Tools", "Answer"))
        width = shutil.get_terminal_size((120, 24)).columns
        Console(file=(drawn := io.StringIO()), width=width, color_system=None).print(table)
        yield ""
        # Wrapping may have moved `::` to the start of a line.
        yield from (inert(line).rstrip() for line in drawn.getvalue().splitlines())

    def data(self) -> dict[str, Any]:
        sides = {
            name: side and result_data(side.result) | {"answer": to_builtins(side.answer)}
            for name, side in (("base", self.base), ("head", self.head))
        }
        return {"suite": self.suite, "case": self.case_id, "question": self.question, **sides}


def questions(today: Revision | None, suite: str) -> dict[str, str]:
    """By case id. The store keeps only a stimulus's hash, so these come from the cases file."""
    cases = today.cases.get(suite, []) if today else []
    return {case.id: as_text(case.stimulus.question) for case in cases}


def _paragraphs(text: str) -> str:
    text = Redactor().text(text)
    more = "\n… (`--format json` has the rest)" if len(text) > _LONGEST else ""
    return "\n".join(map(inert, text[:_LONGEST].splitlines())) + more
