"""How settings and cases name a function: `module:function`, or `path/to/file.ts:function`."""

import re
from typing import Literal

Language = Literal["python", "node"]


def is_target(text: str) -> bool:
    # A Next.js project has folders such as `(chat)` and `[id]`.
    return bool(re.fullmatch(r"[\w./@()\[\] -]+:[\w.$]+", text))


def language_of(target: str) -> Language:
    return "node" if re.search(r"\.[cm]?[jt]sx?:", target) else "python"
