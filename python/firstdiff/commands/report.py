"""The report of `compare` or `check`."""

from __future__ import annotations

import tempfile
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstdiff.base.errors import Error
from firstdiff.commands.fields import Fields, read_fields
from firstdiff.commands.invocation import Invocation, path_word

if TYPE_CHECKING:
    from firstdiff.commands.invocation import File

# The page keeps its own policy in the frame. Without allow-same-origin, its script cannot reach
# the notebook. For the same reason the frame cannot learn the page's height, so it has a handle.
_FRAME = (
    '<div style="height: 900px; resize: vertical; overflow: hidden; padding-bottom: 12px">'
    '<iframe title="firstdiff report" sandbox="allow-scripts" srcdoc="{page}" '
    'style="box-sizing: border-box; width: 100%; height: 100%; border: 1px solid #8884">'
    "</iframe></div>"
)


class Report(Fields):
    """The keys of the JSON report (docs/reference/reports.md), as items and as attributes.

    str() gives the text report. A report is true if it passed.
    """

    verdict: str
    first_divergence: Fields | None
    first_changed_decision: Fields | None
    first_bit_difference: Fields | None
    first_nan: Fields | None
    unpaired: list[Fields]
    layers: list[Fields]
    outputs: list[Fields]
    stacks: Fields
    notes: list[str]

    def __init__(
        self, invocation: Invocation, json: File | None, markdown: File | None, html: File | bool
    ) -> None:
        """Runs the command."""
        with tempfile.TemporaryDirectory() as folder:
            files = {"json": path_word(Path(folder, "report.json") if json is None else json)}
            if markdown is not None:
                files["markdown"] = path_word(markdown)
            if html is not False and html is not None:
                files["html"] = path_word(Path(folder, "report.html") if html is True else html)
            result = invocation.run(**files)
            super().__init__(read_fields(Path(files["json"])))
            self._page = Path(files["html"]).read_text("utf-8") if "html" in files else None
        self.exit_code: int = result.exit_code
        self._text, self._invocation = result.text, invocation

    @property
    def passed(self) -> bool:
        """Whether the command exited with 0. An `incomplete` report has not passed."""
        return self.exit_code == 0

    def html(self) -> str:
        """The HTML page. Unless `html=` asked for it at once, the first call runs the command
        again, and raises Error if that cannot be done or has another result."""
        if self._page is None:
            again = Report(self._invocation, None, None, html=True)
            if again._conclusion() != self._conclusion():
                raise Error(
                    f"a second run for the page had another result ({again.verdict}); "
                    "html=True makes the page in the first run"
                )
            self._page = again.html()
        return self._page

    def _conclusion(self) -> tuple[Any, ...]:
        return self.exit_code, self.verdict, self.first_divergence and self.first_divergence.layer

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        """The text comes too, since viewers remove frames from a notebook that is not trusted."""
        text = f"<pre>{escape(self._text)}</pre>"
        try:
            frame = _FRAME.format(page=escape(self.html()))
        except Error as error:
            return f"{text}<p>There are no charts: {escape(str(error))}.</p>"
        return f"{frame}<details><summary>The report as text</summary>{text}</details>"
