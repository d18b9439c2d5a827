"""One job of CI, up to the step that runs the agent."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress

from benchmarks.agreement import programs
from benchmarks.agreement.model.server import StrictModel
from benchmarks.agreement.worlds.repositories import EARLIER_STEP

# One question of each agent. A model that has drifted is vague about it, which fails its case.
DRIFTED = ("warranty", "printing", "shipping")


@contextmanager
def job(world, checkout, drift):
    """Starts new services, and runs the checkout's earlier step. Yields the variables and model."""
    weak_on = DRIFTED if drift == "model" else ()
    with (
        StrictModel(has_moved=drift == "format", weak_on=weak_on) as model,
        world.services(drift) as variables,
        tempfile.TemporaryDirectory() as temporary,
    ):
        env = programs.environment(model) | variables
        env |= {"SCRATCH": temporary, "GATEWAY": f"{model.url}/v1"}
        command = ["sh", EARLIER_STEP]
        step = subprocess.Popen(
            command, cwd=checkout, env=env, stdout=subprocess.DEVNULL, start_new_session=True
        )
        try:
            if step.wait():
                raise RuntimeError(f"the earlier step of {world.name} failed")
            yield env, model
        finally:
            with suppress(ProcessLookupError):  # it left nothing running
                os.killpg(step.pid, signal.SIGKILL)
