"""An untracked file's name is not published, and the file still counts."""

import pytest

from goldgate.agents.observing.private_names import NameMasker, path_finder
from goldgate.git.repository import Repository
from goldgate.records.footprint import Footprint
from tests.toy import APP, SETTINGS

JANE = "customers/jane-doe/jane-doe.json"
READS_CUSTOMERS = APP + "\n[file.read_text() for file in Path('customers').rglob('*.json')]"


@pytest.fixture
def mask(project):
    project.commit({".gitignore": "customers/\n*.db", "src/index.ts": ""})
    with Repository(project.root) as repo:
        yield NameMasker(project.root, repo.tree("HEAD"), lambda: "open('state.db'); json")


@pytest.mark.parametrize("path", [".env", "state.db", "customers/Index.json", "src/index.ts"])
def test_a_path_of_words_that_the_repository_holds_stays(mask, path):
    assert mask.path(path) == path


@pytest.mark.parametrize(
    ("path", "private"), [(JANE, "jane"), ("state48213.db", "48213"), ("张伟.db", "张")]
)
def test_any_other_word_is_masked_and_the_file_is_found_again(project, mask, path, private):
    project.write({path: "{}"})
    masked = mask.path(path)
    assert private not in masked
    assert path_finder(project.root)(masked) == path
    assert path_finder(project.root / "elsewhere")(masked) == masked


def test_a_private_folder_is_listed_as_the_one_around_it(mask):
    seen = Footprint(listed=("customers/jane-doe", "src"))
    assert mask.footprint(seen).listed == ("customers", "src")


@pytest.mark.slow
def test_a_stored_run_names_no_customer_and_serves_until_their_file_changes(toy):
    toy.project.write({".gitignore": "customers/", JANE: "{}"})
    toy.start({"app.py": READS_CUSTOMERS})
    stored = b"".join(file.read_bytes() for file in toy.project.root.glob(".goldgate/results.db*"))
    assert b"customers/~" in stored and b"jane" not in stored
    notes = " ".join(toy.check({"README.md": "A shop."})["notes"])
    assert "Every change counts" in notes and "jane" not in notes
    toy.calls()
    toy.check()
    assert toy.calls() == []
    toy.check({JANE: "[]"})
    assert toy.calls() != []


def test_a_pattern_under_ignore_matches_a_masked_name(toy):
    toy.project.write({".gitignore": "customers/", "customers/vip-jane.json": "{}"})
    toy.start({"app.py": READS_CUSTOMERS, "goldgate.toml": SETTINGS + 'ignore = ["vip-*.json"]'})
    assert (toy.check({"README.md": "A shop."})["verdict"], toy.calls()) == ("pass", [])
