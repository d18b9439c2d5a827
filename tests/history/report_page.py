"""What the HTML report holds, without a browser."""

import json


def page_data(project, *options):
    """Of its only suite."""
    file = project.root.parent / "report.html"
    assert project.goldgate("report", "--output", str(file), *options).exit_code == 0
    (suite,) = json.loads(file.read_text("utf-8").partition('id="data">')[2].partition("</")[0])
    return suite
