"""Peak memory with long conversations."""

from benchmarks.storage.team import Agent, passed, team_with

# Its tool's results take the context from 50 kB to 150 kB.
LONG_TALKER = Agent(calls=50, reply=200, first_result=50_000, result=1_700, stream=False)


def measure(cases=300):
    print(f"| {cases} cases | Live model calls | Seconds | Peak MB |\n|---|--:|--:|--:|")
    with team_with(LONG_TALKER, cases) as team:
        _row("A push records the baseline", team.record())
        _row("A refactor replays it", team.gate(team.pull(LONG_TALKER.refactor)))


def _row(name, job):
    print(
        f"| {name} | {passed(job).calls:,} | {job.seconds:.0f} | {job.megabytes:.0f} |", flush=True
    )
