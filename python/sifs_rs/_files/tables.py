"""Rows as CSV or JSON."""

import csv
import io
import json
import re
from typing import Any

from .._text import escape_unprintable

MONTHS = "jan|feb|mar|march|apr|april|may|jun|june|jul|july|aug|sep|sept|oct|nov|dec"
# What a spreadsheet would run as a formula, or turn into a number, a date (SEPT2) or a truth value.
SPREADSHEET_NON_TEXT = re.compile(
    rf"\s*[=+\-@].*|[\t\r'].*|\s*[.(]?\d[\d\s.,:/%e+\-)]*|({MONTHS})[\s\-]?\d+|true|false",
    re.IGNORECASE | re.DOTALL,
)


def as_csv(rows: list[dict[str, Any]], header_if_empty: tuple[str, ...] = ()) -> bytes:
    """Return CSV in which an apostrophe keeps a name from being read as anything but text."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0] if rows else header_if_empty)
    for row in rows:
        writer.writerow(
            [_escape_cell(cell) if isinstance(cell, str) else cell for cell in row.values()]
        )
    return text.getvalue().encode()


def _escape_cell(name: str) -> str:
    # Tabs and line ends can stay, since CSV quoting keeps them within their cell.
    name = escape_unprintable(name, keep="\t\r\n")
    return f"'{name}" if SPREADSHEET_NON_TEXT.fullmatch(name) else name


def as_json(value: Any) -> bytes:
    """Return strict JSON, with NumPy values as plain ones and null for what is not finite."""
    lenient = json.dumps(value, default=lambda item: item.tolist())
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=2).encode() + b"\n"
