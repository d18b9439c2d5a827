"""What a job does, for the `ci` fixture to run."""

from goldgate.gate.check import check
from goldgate.gate.push import record_push


def push(job):
    return record_push(job, job.repo.commit("HEAD~") and job.repo.tree("HEAD~"))


def gate(job):
    return check(job, job.repo.tree("HEAD~"), job.on_disk)
