"""The work that is timed, and the rows of the table."""

from dataclasses import dataclass, replace

MODEL = "claude-haiku-5-5"
RUBRIC = "The reply says when the parcel arrives."
PHRASE = "Friday"


@dataclass(frozen=True)
class Load:
    cases: int
    agent_seconds: float = 0.0
    judge_seconds: float = 0.0
    concurrency: int | None = None  # None: each tool's default
    judge_limit: int | None = None  # requests at once; more get a 429
    judged: bool = True  # False: a phrase check in place of the rubric
    retries: bool = False  # peers that would give up on a 429 are told to keep trying
    unrelated: bool = False  # a pull request that leaves the agent alone, through `action`

    @property
    def questions(self):
        return [f"Where is parcel {number}?" for number in range(self.cases)]


@dataclass(frozen=True)
class Row:
    title: str
    load: Load
    times_faster: int | None = None  # the target, against the best peer
    most_mib: int | None = None
    peers_load: Load | None = None  # where it differs from goldgate's
    left_out: tuple[str, ...] = ()


SLOW = Load(60, agent_seconds=1.0, judge_seconds=0.5)
LIMITED = replace(SLOW, judge_limit=4)
ONE, UNJUDGED = Load(1), Load(1, judged=False)

ROWS = {
    "latency": Row("60 cases, agent 1.0 s, judge 0.5 s, default settings", SLOW, 2),
    "1k": Row("1,000 cases, no latency, 32 at once", Load(1000, concurrency=32), 3),
    "10k": Row(
        "10,000 cases, no latency, 32 at once",
        Load(10_000, concurrency=32),
        times_faster=5,
        most_mib=200,
        left_out=("inspect",),  # by far the slowest at 1,000
    ),
    "limited": Row("60 cases, judge allows 4 at once, default settings", LIMITED, 2),
    "limited-retries": Row(
        "the same, against the peers that can be set to keep retrying",
        LIMITED,
        peers_load=replace(LIMITED, retries=True),
        left_out=("bare-sdk", "promptfoo", "inspect"),  # nothing to set
    ),
    "one": Row("one judged case", ONE),
    "no-rubric": Row("one case with no rubric; peers: one judged case", UNJUDGED, 3, None, ONE),
    "no-rubric-alike": Row("one case with no rubric, for all", UNJUDGED, left_out=("bare-sdk",)),
    "unrelated": Row(
        "an unrelated PR through `action`; peers: one judged case",
        Load(60, unrelated=True),
        times_faster=3,
        peers_load=ONE,
    ),
}
