"""Sets reports side by side: a row for each op, and a column for each adapter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from .report import Report

_LEGEND = "Each cell is an op's worst error in units of the last place, or how many of its cases failed."
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>wgpu_tensor conformance</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; }}
body {{ margin: 24px; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 4px 12px; border: 1px solid #8884; text-align: right; }}
thead th {{ position: sticky; top: 0; max-width: 14em; background: Canvas; vertical-align: bottom; }}
tbody th {{ font-family: ui-monospace, monospace; font-weight: normal; text-align: left; }}
.passed {{ background: #2fa86622; }}
.failed {{ background: #e5484d55; font-weight: bold; }}
</style>
<h1>wgpu_tensor conformance</h1>
<p>{legend}</p>
<table>
<thead><tr><td></td>{titles}</tr></thead>
<tbody>
{rows}
</tbody>
</table>
{failures}
</html>
"""


class _Cell(NamedTuple):
    text: str
    kind: str = ""


def _title(report: Report) -> str:
    adapter = report["adapter"]
    notes = [adapter["driver"], adapter["backend"], report["browser"], adapter["baseline"] and "baseline"]
    vendor = "" if adapter["vendor"].lower() in adapter["name"].lower() else f"{adapter['vendor']} "
    return ", ".join([vendor + adapter["name"], *filter(None, notes)])


def _cell(report: Report, op: str) -> _Cell:
    row = report["ops"].get(op)
    if row is None:
        return _Cell("not run")
    if row["failures"] or row["worst_ulp"] is None:
        return _Cell(f"{row['failures']} of {row['cases']} failed", "failed")
    return _Cell(str(row["worst_ulp"]).removesuffix(".0"), "passed")


def _rows(reports: Sequence[Report]) -> list[tuple[str, list[_Cell]]]:
    totals = [
        _Cell(
            f"{each['cases'] - len(each['failures'])} of {each['cases']} ({each['suite']})",
            "failed" if each["failures"] else "passed",
        )
        for each in reports
    ]
    ops = sorted({op for each in reports for op in each["ops"]})
    return [("cases passed", totals), *((op, [_cell(each, op) for each in reports]) for op in ops)]


def _failures(report: Report) -> str:
    items = "".join(
        "<li><code>{}</code><br>{}: {}\n".format(
            *(escape(each[key]) for key in ("reproducer", "status", "detail"))
        )
        for each in report["failures"]
    )
    return items and f"<h2>Failures on {escape(_title(report))}</h2>\n<ul>\n{items}</ul>\n"


def as_html(reports: Sequence[Report]) -> str:
    def row(name: str, cells: list[_Cell]) -> str:
        data = "".join(f'<td class="{cell.kind}">{escape(cell.text)}</td>' for cell in cells)
        return f'<tr><th scope="row">{escape(name)}</th>{data}</tr>'

    return _PAGE.format(
        legend=_LEGEND,
        titles="".join(f'<th scope="col">{escape(_title(each))}</th>' for each in reports),
        rows="\n".join(row(*each) for each in _rows(reports)),
        failures="".join(map(_failures, reports)),
    )


def as_markdown(reports: Sequence[Report]) -> str:
    def row(*texts: str) -> str:
        plain = (re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split())) for text in texts)
        return f"| {' | '.join(plain)} |"

    lines = [row("", *map(_title, reports)), "|---" + "|--:" * len(reports) + "|"]
    lines += [row(name, *(cell.text for cell in cells)) for name, cells in _rows(reports)]
    return "\n".join(["# Conformance matrix", "", _LEGEND, "", *lines, ""])
