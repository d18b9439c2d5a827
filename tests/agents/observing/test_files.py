"""What is seen of real programs at work in a checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from goldgate.agents.observing.files import FileObserver
from goldgate.agents.observing.untracked import content_key
from goldgate.git.repository import Repository
from goldgate.records.footprint import Footprint, hashed_name

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is observed")

FILES = {"a.txt": "A", "data/b.txt": "B", "unread.txt": "C", ".gitignore": "*.out\nout/\n.venv/\n"}
PYTHON = f"{sys.executable} -S"


@pytest.fixture
def observe(project):
    project.commit(FILES)

    def run(line, meanwhile=lambda repo: None, **variables):
        environment = {"PATH": os.defpath, **variables}
        with Repository(project.root) as repo:
            observer = FileObserver(repo.root, repo.tree("HEAD"))
            observer.begin(environment)
            subprocess.run(line, shell=True, check=True, cwd=repo.root, env=environment)
            meanwhile(repo)
            return observer.footprint()

    return run


def test_opened_files_and_listed_folders_are_seen(observe):
    assert observe("cat a.txt data/*") == Footprint(("a.txt", "data/b.txt"), ("data",))


def test_goldgates_own_use_of_git_is_not_the_agents(observe):
    def use_git(repo):
        tree = repo.tree("HEAD")
        repo.checkout(tree.edited({"a.txt": b"other"}))
        assert tree.grep("B") == ["data/b.txt"]

    assert observe("true", use_git) == Footprint()


def test_what_the_run_made_or_only_wrote_is_no_input(project, observe):
    project.write({"log.out": "old", "out/built": "old"})
    line = "echo x >>log.out; cp a.txt out/built; cp a.txt new.out; cat out/built new.out"
    seen = observe(f"{line}; echo x >>unread.txt")
    written = tuple(sorted(map(hashed_name, ["log.out", "unread.txt"])))
    assert seen == Footprint(("a.txt",), written=written, made=(hashed_name("new.out"),))
    assert seen.has_made("new.out") and seen.only_wrote("log.out") and ".out" not in repr(seen)


@pytest.mark.parametrize("line", ["cat out/built", "cat out/built; echo x >out/built"])
def test_an_untracked_file_that_was_there_before_is_held_by_content(project, observe, line):
    project.write({"out/built": "old"})
    assert observe(line).untracked == {"out/built": content_key(project.root / "out/built")}


def test_so_is_a_tracked_file_that_an_earlier_step_rewrote(project, observe):
    project.write({"a.txt": "generated"})
    assert list(observe("cat a.txt data/b.txt").untracked) == ["a.txt"]


def test_an_env_file_changes_with_any_value_but_an_issued_key(tmp_path):
    def key(text):
        (tmp_path / ".env").write_text(text)
        return content_key(tmp_path / ".env")

    first, second = "API_KEY=Zq8vXk2mTr5wLp9d\n", "API_KEY=d9pLw5rTm2kXv8qZ\n"
    assert key(f"{first}TOP_K=5") == key(f"{second}TOP_K=5 # c") != key(f"{first}TOP_K=1")
    for name in ("PROMPT_KEY", "STOP_TOKEN", "DB_PASSWORD"):
        assert key(f"{name}=terse") != key(f"{name}=kind")


@pytest.mark.parametrize("apart", [False, True])
def test_the_source_behind_cached_bytecode_counts(project, observe, tmp_path, apart):
    project.commit({"lib/rules.py": "X = 1"})
    cache = {"PYTHONPYCACHEPREFIX": str(tmp_path / "cache")} if apart else {}
    first, second = (observe(f"{PYTHON} -c 'import lib.rules'", **cache) for _ in range(2))
    assert list((tmp_path / "cache" if apart else project.root).rglob("rules.*.pyc"))
    assert first == second == Footprint(("lib/rules.py",), imported_from=("", "lib"))


def test_a_folder_whose_every_file_was_read_was_not_only_listed_by_the_importer(project, observe):
    project.commit({"data/rules.py": "X = 1"})
    seen = observe(f"{PYTHON} -B -c 'import data.rules'; cat data/*.txt")
    assert (seen.listed, seen.imported_from) == (("data",), ("",))


def test_a_file_is_seen_through_links_of_either_kind(project, observe, tmp_path):
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/data").symlink_to("../data")
    (project.root / "node_modules/own").write_text("installed")
    (tmp_path / "elsewhere").hardlink_to(project.root / "a.txt")
    seen = observe(f"cat node_modules/data/b.txt node_modules/own {tmp_path}/elsewhere")
    assert seen == Footprint(("a.txt", "data/b.txt"))


def test_a_submodule_stands_for_its_files(project, observe):
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},kit")
    project.git("commit", "-m", "kit")
    project.write({"kit/text/a.md": "A"})
    assert observe("cat kit/text/a.md") == Footprint(("kit",))


@pytest.mark.parametrize(("editable", "installed"), [(False, ("data",)), (True, ())])
def test_a_package_installed_as_a_copy_is_noted(project, observe, editable, installed):
    origin = {"url": (project.root / "data").as_uri(), "dir_info": {"editable": editable}}
    record = ".venv/lib/python3.13/site-packages/data-1.dist-info/direct_url.json"
    project.write({record: json.dumps(origin)})
    assert observe("true") == Footprint(installed=installed)


@pytest.fixture
def observer(project):
    project.commit(FILES)
    with Repository(project.root) as repo:
        yield FileObserver(repo.root, repo.tree("HEAD"))


def read(project, *paths):
    for path in paths:
        (project.root / path).read_bytes()


def test_each_follower_is_given_the_files_opened_since_it_last_asked(project, observer):
    project.write({"data/__pycache__/rules.cpython-313.pyc": ""})
    observer.begin({})
    read(project, "a.txt", "unread.txt")
    one, other = observer.from_now_on(), observer.from_now_on()
    read(project, "a.txt", "data/__pycache__/rules.cpython-313.pyc")
    assert (one(), one()) == ({"a.txt", "data/rules.py"}, set())
    read(project, "data/b.txt")
    assert (one(), other()) == ({"data/b.txt"}, {"a.txt", "data/rules.py", "data/b.txt"})


def test_a_follower_sees_an_installed_copy_as_untracked_code(project, observer):
    origin = {"url": (project.root / "data").as_uri(), "dir_info": {}}
    record = ".venv/lib/python3.13/site-packages/data-1.dist-info/direct_url.json"
    project.write({record: json.dumps(origin)})
    observer.begin({})
    assert observer.from_now_on()() == {"data/(installed).py"}


def test_a_link_out_of_the_checkout_can_be_watched_under_its_own_name(project, observer, tmp_path):
    (tmp_path / "real").write_text("A=1")
    (project.root / ".env").symlink_to(tmp_path / "real")
    observer.begin({})
    observer.watch_link(".env")
    observer.watch_link("missing")
    opened = observer.from_now_on()
    read(project, ".env")
    assert opened() == {".env"}


def test_a_name_that_is_not_utf_8_can_be_stored(project, observe):
    project.commit({os.fsdecode(b"data/\xe9"): "x"})
    assert observe("cat data/*").opened == ("data/\\udce9", "data/b.txt")


def test_there_is_no_footprint_once_events_were_lost(project):
    project.commit(FILES)
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with Repository(project.root) as repo:
        observer = FileObserver(repo.root, repo.tree("HEAD"))
        observer.begin({})
        with observer._watcher._lock:  # as if this process were given no time to read
            for _ in range(room // 2 + 1):
                (repo.root / "a.txt").read_bytes()
        assert observer.footprint() is None


def test_there_is_none_on_another_system(project, monkeypatch):
    project.commit(FILES)
    with Repository(project.root) as repo:
        observer = FileObserver(repo.root, repo.tree("HEAD"))
        monkeypatch.setattr(sys, "platform", "darwin")
        observer.begin({})
        assert (observer.footprint(), observer.from_now_on()()) == (None, set())
