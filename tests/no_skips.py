"""A pytest plugin for CI, where a test that lacks its real component or its data has failed."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--without-data", action="store_true", help="leave out tests of shared_data")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--without-data"):
        config.hook.pytest_deselected(items=[item for item in items if _reads_data(item)])
        items[:] = [item for item in items if not _reads_data(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and (item.get_closest_marker("real") or _reads_data(item)):
        report.outcome, report.longrepr = "failed", f"may not skip in CI: {report.longrepr}"
    return report


def _reads_data(item):
    return "shared_data" in item.fixturenames
