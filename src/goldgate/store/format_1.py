"""Reading what the first release wrote as JSON: run files, and the trials of unfinished runs."""

from msgspec.structs import replace

from goldgate.records.trials import Trial

_HIDDEN = "\0"  # started the id of every trial that did not count towards results


def upgraded(trial: Trial) -> Trial:
    if not trial.case_id.startswith(_HIDDEN):
        return trial
    case_id = trial.case_id.removeprefix(_HIDDEN)
    is_probe = case_id.startswith(("probe ", "with files "))
    return replace(trial, case_id=case_id, purpose="probe" if is_probe else "base version")
