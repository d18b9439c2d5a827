"""The files that a custom check refers to."""

from goldgate.changes.references import closure, data_named_in, imported_by


def test_a_checks_imports_and_data_are_followed_without_running_it(project, surface):
    imported = {
        "src/bot/__init__.py": "",
        "src/bot/app.py": "import json\nfrom . import a\ndef f():\n    from lib.b import x",
        "src/bot/a.py": "importlib.import_module('late')",
        "lib/b.py": "import o as p, bot.app\ntry: from . import ( # import x\n c as d, e,)",
        "lib/c.py": "x = 1; from .deep.f import *  # import bot.unused",
        "lib/e.py": "from ..lib \\\n    import g",
        "lib/g.py": "",
        "lib/deep/f.py": "",
        "late.py": 'open(f"rules/{a}.md"), HERE / "docs" / "b.md", open("out.md", "w")',
    }
    data = dict.fromkeys(["rules/a.md", "docs/b.md", "docs/c.md", "out.md"], "")
    project.commit(imported | data | {"src/bot/unused.py": ""})
    tree = surface().tree
    assert closure(["src/bot/app.py"], lambda path: imported_by(tree, path)) == imported.keys()
    assert data_named_in(tree, "late.py") == {"rules/a.md", "docs/b.md"}
