"""A real session on the toy agent, with no gate above it."""

import contextlib
import os
from unittest import mock

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.checks.calls import MustNotCall
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.records.cases import Expectation
from goldgate.sampling.job import Job
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import open_session
from goldgate.suite.revision import load
from tests.project import Project
from tests.sampling.records import run, trials
from tests.toy import Toy


class ToySuite:
    """The toy's suite in an open session."""

    def __init__(self, session):
        self.session, self.grader = session, session.grader
        self.surface = Surface(session.rules.tree, session.rules.settings, "toy")
        self.runner = session.runner(self.surface.tree, self.surface.suite.agent)
        self.subjects = [self.subject(case) for case in session.rules.active("toy")]

    def subject(self, case, purpose="case"):
        return self.grader.subject(case, self.runner, purpose)

    def banning(self, tool):
        """The first case, with nothing to meet but a ban on this tool."""
        expectation = Expectation(tuple(MustNotCall.read([tool])))
        return self.subject(replace(self.subjects[0].case, expectation=expectation))

    def sampler(self, *earlier, role="head", **options):
        new = self.session.new_run(self.surface, role, {})
        return Sampler(self.session, self.surface, new, self.runner, earlier, **options)

    def prepaid(self, stored, **options):
        """A sampler with stored answers: for each subject, its letters or its trials."""
        own = (t for subject, each in stored.items() for t in graded_for(subject, each))
        return self.sampler(run(*own), **options)


def graded_for(subject, own, **fields):
    """The trials, or their letters, as the subject's rules have graded them."""
    own = trials(own, subject.case.id, **fields) if isinstance(own, str) else own
    return [replace(each, rules=subject.rules) for each in own]


@contextlib.contextmanager
def opened(root, **options):
    with Repository(root) as repo:
        job = Job(repo, repo.tree("HEAD"), Environment.read(), **options)
        with open_session(job, load(job.on_disk, job.environment)) as session:
            yield ToySuite(session)


@contextlib.contextmanager
def idle_bench(folder, branches=None, files=None):
    """Main has the toy and these `files`. `branches` gives what each further branch changes."""
    # A fixture that outlives a test starts before `isolated` has cleaned the environment.
    clean = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, clean, clear=True):
            project = Project(folder / "project")
            Toy(project, folder / "world").start(files, record=False)
            for name, files in (branches or {}).items():
                project.git("checkout", "-q", "-b", name)
                project.commit(files)
                project.git("checkout", "-q", "main")
            suite = stack.enter_context(opened(project.root))
        yield suite


class Bench:
    def __init__(self, toy):
        self.toy, self.totals = toy, None

    def start(self, files=None):
        self.toy.start(files, record=False)

    def run(self, work, **options):
        """Returns what `await work(suite)` does, in a session of its own."""
        with opened(self.toy.project.root, **options) as suite:
            [value], self.totals = suite.session.run_all([lambda: work(suite)])
        return value
