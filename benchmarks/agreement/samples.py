"""The sample agents, each as the files of a repository."""

import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agreement.libraries import NODE, VERSIONS

FOLDER = Path(__file__).parent / "agents"


def read_files(folder):
    """Returns the text of each file under a folder, by its path there."""
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


@dataclass(frozen=True)
class Sample:
    name: str
    libraries: tuple
    share: int  # of the changes; larger for the agents that start fast
    build: str = ""

    @property
    def is_node(self):
        return self.libraries[0] in NODE

    def files(self):
        """Returns the text of each file on the base, by its path."""
        target = 'node = "app.mjs:answer"' if self.is_node else 'python = "app:answer"'
        agent = f'agent = {{ {target}, setup = "sh setup.sh" }}'
        return {
            **read_files(FOLDER / self.name),
            **self.manifest(self.pins(release=0)),
            "setup.sh": self._setup(),
            "goldgate.toml": f"[suites.{self.name}]\n{agent}\n",
            ".gitignore": ".venv\nnode_modules\n__pycache__\n.goldgate\n*.db\n*.db-journal\n",
        }

    def pins(self, release):
        """Returns the version of each of its libraries in one of the installed releases."""
        return {name: VERSIONS[name][release] for name in self.libraries}

    def manifest(self, pins):
        """Returns `{path: text}` for the file that lists these dependencies."""
        if self.is_node:
            return {"package.json": json.dumps({"dependencies": pins}, indent=2) + "\n"}
        return {"requirements.txt": "".join(f"{name}=={pins[name]}\n" for name in pins)}

    def _setup(self):
        # A link to what is installed already stands in for `pip install` and `npm ci`.
        name = self.libraries[0]
        if self.is_node:
            folder, version = "node_modules", f"""grep '"{name}"' package.json | cut -d'"' -f4"""
        else:
            folder, version = ".venv", f"grep '^{name}==' requirements.txt | cut -d= -f3"
        link = f'ln -sfn "$LIBRARIES/{name}/$({version})/{folder}" {folder}'
        return f"set -e\n{link}\n{self.build}\n"


SAMPLES = {
    sample.name: sample
    for sample in (
        Sample("shop", NODE, share=8),
        Sample("library", ("openai",), share=6),
        Sample("orders", ("anthropic",), share=2, build=".venv/bin/python build_database.py"),
        Sample("travel", ("pydantic-ai-slim", "openai"), share=2),
        Sample("helpdesk", ("langgraph", "langchain-openai", "openai"), share=2),
    )
}
