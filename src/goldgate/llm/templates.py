"""A user's prompt file, as a Jinja template."""

import json
from collections.abc import Mapping
from typing import Any

from goldgate.records.cases import as_text
from goldgate.records.errors import Quoting, UsageError


class PromptTemplate:
    """A template that raises UsageError, naming its file, if it does not parse or render."""

    def __init__(self, source: str, path: str) -> None:
        import jinja2.meta
        import jinja2.sandbox

        # Sandboxed, since the gate renders a pull request's prompt in its own process.
        jinja = jinja2.sandbox.SandboxedEnvironment(
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: as_text(value) if isinstance(value, dict | list) else value,
        )
        # As Nunjucks calls it, in which promptfoo's prompts are written.
        jinja.filters["dump"] = lambda value, indent=None: json.dumps(
            value, ensure_ascii=False, indent=indent
        )
        try:
            self._template = jinja.from_string(source)
            self.variables = jinja2.meta.find_undeclared_variables(jinja.parse(source))
        except jinja2.TemplateSyntaxError as error:
            raise UsageError.at(path, error.lineno, str(error.message)) from None
        self._path = path

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return self._template.render(values)
        except Exception as error:  # a template can raise anything
            message = Quoting(f"{self._path}: the prompt does not render", f": {error}")
            raise UsageError(message) from None
