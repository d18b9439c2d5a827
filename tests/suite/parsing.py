"""Reading one cases file from its bytes."""

from goldgate.suite.cases_file import CaseReader


def parse_cases(data, path):
    """Every case of one file, drafts included. One UsageError lists all the bad lines."""
    reader = CaseReader({path: data}.get)
    reader.add(path)
    return reader.checked()
