import pytest

from tests.github.hosted import CASES


@pytest.mark.slow
def test_a_batch_that_outlasts_the_nightly_job_is_resumed_by_the_next(hosted, anthropic):
    settings = (hosted.author.root / "goldgate.toml").read_text()
    judged = [case | {"rubric": 'Says "nine".'} for case in CASES]
    patience = "[judge]\nbatch_timeout = 0.01\n"
    hosted.push({"goldgate.toml": settings + patience, "evals/cases.jsonl": judged})
    anthropic.batches_end = False
    first = hosted.job("schedule", {})
    assert (first.result, "the next run resumes it" in first.summary) == ((3, "inconclusive"), True)
    anthropic.batches_end = True
    second = hosted.job("schedule", {})
    assert (second.result, second.calls) == ((0, "pass"), 0)
    assert (len(anthropic.batches), anthropic.judged) == (1, [])
