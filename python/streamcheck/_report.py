"""A report as data, as text, and as a page in a notebook."""

from __future__ import annotations

import html
import json
from typing import TYPE_CHECKING, Any

from ._command import output_of

if TYPE_CHECKING:
    from ._recording import Run


class Report(dict[str, Any]):
    """The keys of the JSON report. It prints as the text report, and a notebook shows its page."""

    def __init__(self, run: Run, options: tuple[str, ...]) -> None:
        self._run = run  # and with it, a temporary trace
        self._options = options
        super().__init__(json.loads(self._written_as("json")))

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The one that gains most comes first."""
        return list(self["findings"])

    def html(self) -> str:
        """The page, which needs no other file."""
        return self._written_as("html")

    def __str__(self) -> str:
        return self._written_as("text")

    def _repr_html_(self) -> str:
        return ('<iframe title="streamcheck" sandbox="allow-scripts" style="width: 100%; '
                f'height: 720px; border: 0" srcdoc="{html.escape(self.html())}"></iframe>')

    def _written_as(self, kind: str) -> str:
        return output_of("report", "--why-serialized", *self._options, f"--format={kind}",
                         str(self._run.trace))
