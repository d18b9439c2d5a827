import tomllib

import pytest

from goldgate.config.toml_lines import line_of, line_ranges

TEXT = '''\
# [a] "
[suites.a]
when = 1979-05-27 07:32:00.5
[suites.b]
agent.timeout = 1.5 # ]
[ suites . a . agent ]
timeout = """
[not] = "a table" \\""" """"
"billing.md" = [
    'x]', { deep = [1] },  # ,
]
[[tool]]
name = 'one'
[[tool]]
name = \'\'\'two
\'\'\'
[tool.args]
"\\u00e9" = {}'''


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n")])
def test_every_value_is_found_on_its_own_lines(text):
    assert tomllib.loads(text)
    expected = {
        ("suites", "a", "when"): (3, 3),
        ("suites", "b", "agent", "timeout"): (5, 5),
        ("suites", "a", "agent", "timeout"): (7, 8),
        ("suites", "a", "agent", "billing.md"): (9, 11),
        ("suites", "a", "agent", "billing.md", 1, "deep", 0): (10, 10),
        ("tool", 0, "name"): (13, 13),
        ("tool", 1, "name"): (15, 16),
        ("tool", 1, "args", "é"): (18, 18),
    }
    assert line_ranges(text).items() >= expected.items()


def test_a_name_that_is_not_written_gets_the_line_of_its_table():
    names = ("suites.a.agent.billing.md", "suites.a.agent.python", "gate.trials")
    assert [line_of(TEXT, name) for name in names] == [9, 6, None]
