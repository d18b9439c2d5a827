import io
from datetime import date

import openpyxl
import pytest

from goldgate.config.environment import Environment
from goldgate.imports.logs import read_log
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import extended, files_matching
from goldgate.suite.settings_file import parse_settings
from tests.suite.parsing import parse_cases

HEADINGS = ["ID", "Input", "Reference"]


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def test_every_sheet_of_cases_is_read_with_its_row_numbers():
    first = [["Support cases"], [], HEADINGS, [7, "When?\nTell me.", date(2026, 3, 2)]]
    data = workbook([["Read me first"]], first, [HEADINGS, ["b", "How much?", 0.1 + 0.2]])
    cases = [(c.id, c.line, c.expectation.reference) for c in parse_cases(data, "c.xlsx")]
    assert cases == [("7", 4, "2026-03-02"), ("b", 2, "0.3")]


def test_a_dataset_may_be_a_workbook():
    traces, _ = read_log(workbook([["Question", "Ideal", "Owner"], ["When?", 30]]), "d.xlsx")
    assert traces == [[{"Question": "When?", "Ideal": "30", "Owner": ""}]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"id,input", "cannot read the workbook"), (workbook([HEADINGS, [1, "q", "=1+1"]]), "C2")],
    ids=["no workbook", "a formula that was never computed"],
)
def test_what_cannot_be_read_is_refused(data, cause):
    with pytest.raises(UsageError, match=cause):
        parse_cases(data, "c.xlsx")


def test_a_workbook_is_not_written():
    with pytest.raises(UsageError, match="writes no workbook"):
        extended(workbook([HEADINGS]), "c.xlsx", [{"id": "a"}])


def test_a_folder_leaves_out_the_workbook_from_which_its_csv_was_saved():
    paths, settings = ["e/c.csv", "e/c.xlsx"], parse_settings(None, Environment({}))
    assert files_matching("e", paths, settings) == ["e/c.csv"]
    assert files_matching("e/*.xlsx", paths, settings) == ["e/c.xlsx"]
