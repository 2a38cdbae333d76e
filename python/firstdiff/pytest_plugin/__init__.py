"""The pytest plugin (docs/reference/pytest.md).

Every run of pytest loads this file, so the rest is imported only for the flag or the fixture.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator

import pytest

if TYPE_CHECKING:
    from firstdiff.pytest_plugin.snapshots import Snapshots

OPT_OUT_MARKER = "no_firstdiff"
SNAPSHOT_NEWS = "firstdiff snapshot"  # A section of a test's report, which the summary repeats.


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("firstdiff")
    group.addoption(
        "--firstdiff",
        action="store_true",
        help="watch each test, and fail it if a kernel is wrong or a NaN or infinity is made",
    )
    group.addoption(
        "--firstdiff-judge",
        choices=("sample", "all"),
        default="sample",
        help="which calls --firstdiff has the referee judge (default: sample)",
    )
    group.addoption(
        "--firstdiff-update",
        action="store_true",
        help="write the snapshots of the firstdiff_snapshot fixture, instead of comparing",
    )
    group.addoption(
        "--firstdiff-dir",
        metavar="DIR",
        help="where to keep the bundles of failed tests (default: in pytest's temporary folder)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{OPT_OUT_MARKER}: --firstdiff does not watch this test")
    if config.getoption("firstdiff"):
        from firstdiff.pytest_plugin.watching import Watching

        config.pluginmanager.register(Watching(config))


@pytest.fixture
def firstdiff_snapshot(request: pytest.FixtureRequest) -> Iterator[Snapshots]:
    """`with firstdiff_snapshot(model):` compares the block with a stored digest bundle."""
    from firstdiff.pytest_plugin.snapshots import Snapshots

    snapshots = Snapshots(request.node)
    request.config.pluginmanager.register(snapshots)
    yield snapshots
    request.config.pluginmanager.unregister(snapshots)
    snapshots.finish()


def pytest_terminal_summary(terminalreporter: Any) -> None:
    news = [
        text
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"  # It has the sections of every phase.
        for title, text in report.sections
        if title == f"Captured {SNAPSHOT_NEWS} call"
    ]
    if news:
        terminalreporter.section("firstdiff snapshots")
        for text in news:
            terminalreporter.line(text)
