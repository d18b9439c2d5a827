"""Runs the action of the goldgate that is measured, each time in a new job."""

import json
import shutil

from benchmarks.agreement import programs
from benchmarks.agreement.worlds.job import job
from tests.github.hosted import ZEROS, Hosted
from tests.standins.github import GitHub

MAIN = {"ref": "refs/heads/main"}


def record_baseline(goldgate, world, folder):
    """Pushes the world's base branch to a remote in the folder, and runs that push's job."""
    with GitHub() as github:
        hosted = Hosted(folder, github)
        event = MAIN | {"before": ZEROS, "after": hosted.push(world.files)}
        report = _run(goldgate, hosted, world, "", "push", event)
    if report["verdict"] != "pass":
        raise RuntimeError(f"no baseline for {world.name}: {report['problems']}")


def check(goldgate, baseline, change, folder):
    """Returns the pull request's checks: one, or two with a run of the base branch between them.

    It starts from a copy of the baseline's remote, which is all that the jobs have in common.
    """
    with GitHub() as github:
        hosted = Hosted(folder, github)
        shutil.copytree(baseline / hosted.remote.name, hosted.remote, dirs_exist_ok=True)
        hosted.author.git("pull", "-q", "origin", "main")
        event = hosted.pull(change.files())
        merge = event["pull_request"]["merge_commit_sha"]

        def run(*args):
            return _run(goldgate, hosted, change.world, change.drift, *args)

        reports = [run("pull_request", event, merge)]
        conclusion = "success" if reports[0]["verdict"] == "pass" else "failure"
        github.add_run(event["pull_request"]["head"]["sha"], conclusion)
        # As on GitHub, a job runs only if the one before it asked for that.
        if github.dispatches:
            run("workflow_dispatch", MAIN)
        if github.reruns:
            reports.append(run("pull_request", event, merge))
    return [_brief(report) for report in reports]


def _run(goldgate, hosted, world, drift, name, event, sha=None):
    """Returns the job's report, and leaves its log beside its checkout."""
    checkout, variables = hosted.prepare(name, event, sha, json="report.json")
    variables["GITHUB_REF"] = "refs/pull/1/merge" if sha else MAIN["ref"]
    with job(world, checkout.root, drift) as (env, _):
        done = programs.run([goldgate, "action"], checkout.root, env | variables)
    checkout.root.with_name("log").write_text(done.stdout + done.stderr)
    try:
        return json.loads((checkout.root / "report.json").read_text())
    except FileNotFoundError:
        return {"verdict": "crashed", "problems": [(done.stdout + done.stderr)[-400:]], "cases": []}


def _brief(report):
    named = [case["id"] for case in report["cases"] if case["outcome"] == "regressed"]
    return {"verdict": report["verdict"], "named": named, "problems": report["problems"]}
