"""What is taken out of a run before it is written: secrets always, answers on request."""

from msgspec.structs import replace

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Grade, Judgement, Run, Trial

WITHHELD = "withheld (publish_answers = false)"


class Masker:
    """Redacts what agents and judges wrote. Ids and hashes stay, since history joins on them."""

    def __init__(self) -> None:
        self._redactor = Redactor()
        self.text = self._redactor.text

    def header(self, run: Run) -> Run:
        """The run without its trials."""
        model = run.agent_model and self.text(run.agent_model)
        tools = self._redactor.record(run.mcp_tools)
        return replace(run, agent_model=model, mcp_tools=tools, trials=[])

    def run(self, run: Run) -> Run:
        return replace(self.header(run), trials=list(map(self.trial, run.trials)))

    def trial(self, trial: Trial) -> Trial:
        answer, grade = self._answer(trial.answer), trial.grade and self._grade(trial.grade)
        same = answer is trial.answer and grade == trial.grade
        return trial if same else replace(trial, answer=answer, grade=grade)

    def judgement(self, judgement: Judgement) -> Judgement:
        criterion, reason = self.text(judgement.criterion), self.text(judgement.reason)
        return replace(judgement, criterion=criterion, reason=reason)

    def _answer(self, answer: Answer) -> Answer:
        masked = replace(
            answer,
            output=self.text(answer.output),
            tool_calls=answer.tool_calls and tuple(map(self._redactor.record, answer.calls)),
            model=answer.model and self.text(answer.model),
            revision=answer.revision and self.text(answer.revision),
            error=answer.error and self.text(answer.error),
        )
        return answer if masked == answer else replace(masked, whole=False)

    def _grade(self, grade: Grade) -> Grade:
        if not grade.reason and not grade.judgements:
            return grade
        judgements = tuple(map(self.judgement, grade.judgements))
        return replace(grade, reason=self.text(grade.reason), judgements=judgements)


def without_answers(run: Run) -> Run:
    """Grades and the names of tools remain. Any reason may quote the answer, so none does."""
    return replace(run, trials=list(map(_withhold, run.trials)))


def _withhold(trial: Trial) -> Trial:
    answer, grade = trial.answer, trial.grade
    calls = answer.tool_calls and tuple(ToolCall(call.name) for call in answer.calls)
    error = answer.error and WITHHELD
    answer = replace(answer, output="", tool_calls=calls, error=error, whole=False)
    if grade:
        judgements = tuple(replace(judgement, reason=WITHHELD) for judgement in grade.judgements)
        grade = replace(grade, reason=grade.reason and WITHHELD, judgements=judgements)
    return replace(trial, answer=answer, grade=grade)
