"""Read and write the tables in the docs, which lie between `table: NAME` and `end` comments."""

import re
from pathlib import Path

from harness import ROOT, Table

TABLE_PATTERN = re.compile(
    r"<!-- table: (?P<name>[\w-]+) -->\n(?P<text>.*?)<!-- end -->", re.DOTALL
)


def _list_pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_table_texts() -> dict[str, str]:
    """Return the text of every table, by its name."""
    page_matches = (TABLE_PATTERN.finditer(page.read_text("utf-8")) for page in _list_pages())
    return {match["name"]: match["text"] for matches in page_matches for match in matches}


def read_table(name: str) -> dict[str, dict[str, str]]:
    """Return a table's cells, by the first cell of their row and the title of their column."""
    lines = [line for line in read_table_texts()[name].splitlines() if line.startswith("|")]
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(titles, row, strict=True)) for row in rows}


def format_markdown(table: Table) -> str:
    def is_numeric(column: int) -> bool:
        return column > 0 and all(re.match(r"[\d>]|$", str(row[column])) for row in table.rows)

    alignments = ["--:" if is_numeric(column) else "---" for column in range(len(table.titles))]
    return "".join(
        f"| {' | '.join(map(str, row))} |\n" for row in [table.titles, alignments, *table.rows]
    )


def write_table(name: str, text: str) -> None:
    for page in _list_pages():
        content = page.read_text("utf-8")
        for match in TABLE_PATTERN.finditer(content):
            if match["name"] == name:
                before = content[: match.start("text")]
                page.write_text(before + text + content[match.end("text") :], "utf-8")
