import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.agreement.changes.generate import generate
from benchmarks.agreement.measure import measure
from benchmarks.agreement.summary import describe, green_breaks, red_harmless
from benchmarks.agreement.worlds.changes import CHANGES
from benchmarks.agreement.worlds.measure import measure as measure_worlds
from benchmarks.agreement.worlds.summary import misses
from tests.real.postgres import find_postgres

GOLDGATE = Path(sys.executable).with_name("goldgate")
# The seed's first change of each kind to each of these agents.
SLICE = {
    "library": ("deadline", "misspelt-model", "request-field", "rename"),
    "shop": ("routing-header", "tool-raises", "upgrade"),
}
WORLD_SLICE = {
    "postgres-setup/lost-row": "break",
    "dotenv/cheap-route": "break",
    "backend/one-price": "break",
    "plain/model/upgrade-and-prompt": "harmless",
    "supplier/service/prompt": "harmless",
}
needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed; see .ci/run")


def first(changes, agent, kind):
    return next(each for each in changes if (each.sample.name, each.kind) == (agent, kind))


@pytest.mark.real
@needs_npm
def test_the_verdict_with_a_key_is_that_of_a_full_live_run(tmp_path):
    changes = generate(seed=1, count=100)
    chosen = [first(changes, agent, kind) for agent in SLICE for kind in SLICE[agent]]

    results = list(measure(GOLDGATE, chosen, tmp_path, jobs=2))

    assert {each["truth"] for each in results} == {"break", "harmless"}
    wrong = green_breaks(results, "key") + red_harmless(results, "key")
    assert not wrong, "\n\n".join(describe(each, "key") for each in wrong)


@pytest.mark.real
@needs_npm
@pytest.mark.skipif(not find_postgres(), reason="Postgres is not installed; see .ci/run")
def test_the_base_excuses_drift_and_no_break_that_reached_it(tmp_path):
    chosen = [each for each in CHANGES if each.name in WORLD_SLICE]

    results = list(measure_worlds(GOLDGATE, chosen, tmp_path))

    assert {each["name"]: each["truth"] for each in results} == WORLD_SLICE
    assert misses(results) == []
