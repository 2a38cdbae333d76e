"""pytest --firstdiff."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from firstdiff.base.channel import Message
from firstdiff.base.errors import Error
from firstdiff.base.verdicts import has_finding
from firstdiff.core.library import library
from firstdiff.pytest_plugin import OPT_OUT_MARKER
from firstdiff.pytest_plugin.files import failure_path
from firstdiff.pytest_plugin.messages import kept_text, shortened
from firstdiff.recording.session.watch import Watch
from firstdiff.recording.watching.coverage import coverage_text, merged

_MOST_OMISSIONS = 8


def _headline(summary: Message) -> str:
    fault, nan = summary["first_divergence"], summary["first_nan"]
    if fault:
        return f"firstdiff: layer {fault['layer']!r} has a fault ({fault['verdict']})"
    what = "a NaN" if nan["value"] == "nan" else "an infinity"
    return f"firstdiff: layer {nan['layer']!r} makes {what}"


class Watching:
    """Under pytest-xdist, the workers watch, and the controller adds up their reports."""

    def __init__(self, config: pytest.Config) -> None:
        try:
            library()
        except Error as error:
            raise pytest.UsageError(f"--firstdiff: {error}") from None
        self._judge = config.getoption("firstdiff_judge")
        self._ended: dict[pytest.Item, Message] = {}
        self._results: list[tuple[str, Message]] = []

    # As the innermost wrapper, it ends before other plugins undo what they have set up.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        if item.get_closest_marker(OPT_OUT_MARKER):
            yield
            return
        bundle = failure_path(item, "", "watch")
        if bundle.exists():  # An earlier run's bundle must not pass for this run's.
            bundle.unlink()
        with Watch(bundle, judge=self._judge, quiet=True) as watch:
            yield
        summary = watch.summary()
        finding = ""
        if has_finding(summary):
            finding = f"{_headline(summary)}\n\n{shortened(watch.finding_text)}"
            finding += kept_text(bundle, "check", str(bundle))
        self._ended[item] = {"coverage": summary["coverage"], "finding": finding}

    # As the outermost wrapper, it fails the test before xfail and the like look at the outcome.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        result = self._ended.pop(item, None)
        finding = result["finding"] if result else ""
        failure = None
        if finding and (call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception)):
            with pytest.raises(pytest.fail.Exception) as failure:
                pytest.fail(finding, pytrace=False)
            call.excinfo = failure
        report = (yield).get_result()
        if finding and call.excinfo is not failure:
            report.sections.append(("firstdiff", finding))  # The test has failed by itself.
        if result:
            report.firstdiff = result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "firstdiff"):
            self._results.append((report.nodeid, report.firstdiff))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        coverages = [result["coverage"] for _, result in self._results]
        idle = sum(it["calls"] == 0 for it in coverages)
        terminalreporter.section("firstdiff")
        terminalreporter.line(
            f"Tests watched: {len(coverages) - idle:,}. Tests with no operator to watch: {idle:,}."
        )
        text = coverage_text({**merged(coverages), "not_judged": []})
        terminalreporter.write(text.replace("--judge all", "--firstdiff-judge=all"))
        for line in self._omissions():
            terminalreporter.line(f"  {line}")
        for test, result in self._results:
            if result["finding"]:
                terminalreporter.line(f"{test}: {result['finding'].splitlines()[0]}")

    def _omissions(self) -> list[str]:
        """What was not judged, with the tests that it concerns."""
        tests: dict[str, list[str]] = {}
        for test, result in self._results:
            for reason in result["coverage"]["not_judged"]:
                tests.setdefault("".join(filter(str.isprintable, reason)), []).append(test)
        lines = [
            f"Not judged in {first}{f' and {len(others):,} more' if others else ''}: {reason}"
            for reason, (first, *others) in tests.items()
        ]
        if len(lines) > _MOST_OMISSIONS:
            lines[_MOST_OMISSIONS:] = [f"... and {len(lines) - _MOST_OMISSIONS:,} more"]
        return lines
