"""A study's results as a table, as figures, and as one web page that holds them all."""

import base64
import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure

from tfunroll.io import atomic_path

Rows = list[dict[str, Any]]

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
"""


@dataclass
class Report:
    TABLE_FILE = "results.csv"
    PAGE_FILE = "report.html"

    title: str
    rows: Rows
    findings: list[str] = field(default_factory=list)
    _sections: list[str] = field(default_factory=list)
    _files: dict[str, bytes] = field(default_factory=dict)

    def figure(self, name: str, heading: str, caption: str, figure: Figure) -> None:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110)
        self._files[f"{name}.png"] = png.getvalue()
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        image = f'<img alt="{escape(heading)}" src="{source}">'
        self._sections += [_tag("h2", heading), _tag("p", caption), image]

    def table(self, heading: str, rows: Rows, caption: str = "") -> None:
        if not rows:
            return
        lines = [[_tag("th", name) for name in rows[0]]]
        lines += [[_tag("td", value) for value in row.values()] for row in rows]
        body = "\n".join(f"<tr>{''.join(line)}</tr>" for line in lines)
        self._sections += [_tag("h2", heading), _tag("p", caption), f"<table>{body}</table>"]

    def write(self, folder: Path) -> None:
        texts = {self.TABLE_FILE: self._csv(), self.PAGE_FILE: self._page()}
        for name, content in (
            self._files | {x: text.encode() for x, text in texts.items()}
        ).items():
            with atomic_path(folder / name) as draft:
                draft.write_bytes(content)

    def _csv(self) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, list({name: None for row in self.rows for name in row}))
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue()

    def _page(self) -> str:
        head = f'<meta charset="utf-8">{_tag("title", self.title)}<style>{STYLE}</style>'
        body = [_tag("h1", self.title), *(_tag("p", line) for line in self.findings)]
        return "\n".join(
            ['<!doctype html><html lang="en">', head, *body, *self._sections, "</html>"]
        )


def with_spread(values: Sequence[float], form: str = ".2f") -> str:
    """The mean, and the standard deviation if there is one.

    >>> with_spread([1, 3]), with_spread([1])
    ('2.00 ± 1.41', '1.00')
    """
    spread = f" ± {stdev(values):{form.lstrip('+')}}" if len(values) > 1 else ""
    return f"{fmean(values):{form}}{spread}"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"
