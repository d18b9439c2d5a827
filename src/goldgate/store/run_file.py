"""One run as a file on the remote. Its path says enough to choose it without reading it."""

import re
from typing import Literal, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from goldgate.records.digest import digest
from goldgate.records.limits import MIB
from goldgate.records.tally import case_tallies, pass_rate
from goldgate.records.trials import Run, Trial
from goldgate.store.connection import newer_format

FORMAT = 3
LARGEST = 95 * MIB  # GitHub refuses a file over 100 MiB

State = Literal["complete", "suspect", "partial"]

_PATH = re.compile(
    r"runs/([\w-]+)/(?:pr-(\d{1,18})/)?([a-z]+)/[\d-]+/(\d{8}T\d{6,12})Z\.([\w-]+)\.([\w-]+)"
    r"\.(\d{1,9})of([1-9]\d{0,8})\.(complete|suspect|partial)-(\d{1,9})of(\d{1,9})\.json",
    re.ASCII,
)
_PLAIN = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # Windows cannot check these out
_FORMAT_1_HIDDEN = "\0"  # started the id of every trial that did not count towards results


class Damaged(ValueError):
    """A file that does not hold the run that its path promises."""


class RunEntry(NamedTuple):
    """A run as it is known from its path alone. Entries sort by time.

    `suite`, `fingerprint` and `run_id` are as `safe_name` writes them.
    """

    stamp: str  # when it began, such as 20270102T030405678901
    path: str
    suite: str
    pull_request: int | None
    role: str
    fingerprint: str
    run_id: str
    shard: int
    shards: int
    state: State
    passed: int  # of a partial run: how many trials are graded
    cases: int  # of a partial run: how many trials and judge batches it has paid for

    @property
    def ran_at(self) -> str:
        s = self.stamp
        return f"{s[:4]}-{s[4:6]}-{s[6:8]}T{s[9:11]}:{s[11:13]}:{s[13:15]}.{s[15:]:0<6}Z"

    @property
    def is_baseline(self) -> bool:
        return self.role == "baseline" and self.pull_request is None

    @property
    def is_published(self) -> bool:
        """Whether the run is on the remote. For one in the local store, `path` is its id."""
        return self.path.startswith("runs/")

    @property
    def fullness(self) -> tuple[bool, int, int]:
        """A sort key by which the fullest of several copies of one run comes last."""
        return self.state != "partial", self.cases, self.passed


class _Version(msgspec.Struct):
    format: int


class _File(_Version):
    run: Run


def safe_name(name: str) -> str:
    """Return a path segment for the name, which no other name gets on any file system."""
    if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name):
        return name
    hint = re.sub("[^a-z0-9]+", "-", name.lower())[:24].strip("-")
    return f"_{hint}-{digest(name)}"


def path_of(run: Run) -> str:
    """Return the path of the run's file.

    For example, `runs/shop/baseline/2027-01/TIME.FINGERPRINT.ID.1of1.complete-9of10.json` is shard
    1 of 1, in which 9 of 10 cases passed.
    """
    if run.complete:
        rate = pass_rate(case_tallies(run.trials))
        state = f"{'suspect' if run.suspect else 'complete'}-{rate.passed}of{rate.trials}"
    else:
        graded = sum(trial.grade is not None for trial in run.trials)
        state = f"partial-{graded}of{len(run.trials) + len(run.batches)}"
    stamp, (shard, shards) = re.sub("[-:.]", "", run.ran_at), run.shard or (1, 1)
    name = (
        f"{stamp}.{safe_name(run.fingerprint)}.{safe_name(run.id)}.{shard}of{shards}.{state}.json"
    )
    group = run.role if run.pull_request is None else f"pr-{run.pull_request}/{run.role}"
    # Folders by month keep small the trees that each commit has to write anew.
    return f"runs/{safe_name(run.suite)}/{group}/{run.ran_at[:7]}/{name}"


def footprint_path(path: str) -> str:
    """Return the path of the run's footprint, a small file that a plan reads without the run."""
    return "footprints/" + path.removeprefix("runs/")


def parse_path(path: str) -> RunEntry | None:
    """Return what a path says of its run, or None if `path_of` did not write it."""
    if not (match := _PATH.fullmatch(path)):
        return None
    suite, pr, role, stamp, fingerprint, run_id, shard, shards, state, *counts = match.groups()
    return RunEntry(
        stamp, path, suite, int(pr) if pr else None, role, fingerprint, run_id, int(shard),
        int(shards), cast(State, state), *map(int, counts),
    )  # fmt: skip


def encode(run: Run) -> bytes:
    return msgspec.json.encode(_File(FORMAT, run)) + b"\n"


def decode(data: bytes, path: str) -> Run:
    """Return the run in a file. Raises Damaged, or UsageError for a newer format."""
    try:
        if (version := msgspec.json.decode(data, type=_Version).format) > FORMAT:
            raise newer_format(f"{path} on origin", version, FORMAT)
        run = msgspec.json.decode(data, type=_File).run
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(error) from None
    if version == 1:
        run = replace(run, trials=list(map(from_format_1, run.trials)))
    if path_of(run) != path:
        raise Damaged("its content does not match its name")
    return run


def from_format_1(trial: Trial) -> Trial:
    """Return a trial as format 1 wrote it in today's form. Any other is returned as it is."""
    if not trial.case_id.startswith(_FORMAT_1_HIDDEN):
        return trial
    case_id = trial.case_id.removeprefix(_FORMAT_1_HIDDEN)
    is_probe = case_id.startswith(("probe ", "with files "))
    return replace(trial, case_id=case_id, purpose="probe" if is_probe else "base version")
