"""Tables of numbers, as people and spreadsheets save them."""

import csv
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pinns import limits
from pinns.errors import InputError, require
from pinns.io.text import read_text

# A number with a decimal point or a decimal comma, and the other mark or a space between thousands.
_STYLES = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,\s']*([eE][-+]?\d+)?")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #DIV/0!
_SUMMARY = re.compile(r"(total|sum|mean|average)\b", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[mck]?m|ft|in|mi|m?s|sec|min|h|k?m/[sh]|mph|deg|°|-|")
_HEADING = re.compile(r"[#\s]*(?P<name>.*?)\s*([(\[]\s*(?P<unit>.*?)\s*[)\]])?\s*", re.DOTALL)


@dataclass
class Table:
    """`names` are the headings, without their `units`; they are empty if the file has no header."""

    path: str
    names: list[str]
    units: list[str]
    rows: list[tuple[str, ...]]
    lines: list[int]  # of each row, in the file
    delimiter: str

    def find(self, *names: str) -> int | None:
        """The column with the first of these headings that is there, in any letter case."""
        for name in names:
            exact = [k for k, own in enumerate(self.names) if own == name]
            found = exact or [
                k for k, own in enumerate(self.names) if own.replace(" ", "").casefold() == name.casefold()
            ]
            require(len(found) < 2, f"{self.path} has {len(found)} columns named {name!r}")
            if found:
                return found[0]
        return None

    def column(self, *names: str) -> int:
        found = self.find(*names)
        if found is None:
            raise InputError(f"{self.path} has no column {names[0]!r}; its header is {self.names or 'missing'}")
        return found

    def numbers(self, columns: Sequence[int], optional: Collection[int] = ()) -> np.ndarray:
        """The values [columns, rows]. Empty cells are NaN in the `optional` columns, and refused in others."""
        cells = [[row[k] if k < len(row) else "" for row in self.rows] for k in columns]
        try:
            values = np.array(cells, dtype=float)
        except ValueError:
            values = self._localised(cells)
        for k, texts, found in zip(columns, cells, values, strict=True):
            for row in np.flatnonzero(~np.isfinite(found)):
                name = self.names[k] if self.names else f"column {k + 1}"
                problem = f"{self.path}, row {self.lines[row]}: {name} is {texts[row]!r}, not a finite number"
                require(k in optional and not texts[row].strip(), problem)
        return values

    def _localised(self, cells: list[list[str]]) -> np.ndarray:
        clean = [[" ".join(cell.replace("−", "-").split()) for cell in column] for column in cells]
        readings = {mark: np.array([[_number(cell, mark) for cell in column] for column in clean]) for mark in ".,"}
        point, comma = (np.isfinite(reading).sum() for reading in readings.values())
        if point == comma and (unclear := [cell for column in clean for cell in column if "," in cell]):
            if self.delimiter == ";":
                return readings[","]
            raise InputError(f"{self.path}: is the comma in {unclear[0]!r} a decimal mark? Save with decimal points")
        return readings["." if point >= comma else ","]


def _number(cell: str, mark: str) -> float:
    if not _NUMERIC.fullmatch(cell) or not _STYLES[mark].fullmatch(cell):
        return np.nan
    return float(re.sub(r"[ ']", "", cell).replace("," if mark == "." else ".", "").replace(",", "."))


def read_table(path: str | os.PathLike[str]) -> Table:
    """The header is the last row of names above the numbers. Titles, comments and empty rows are passed over."""
    lines = read_text(path).splitlines()
    require(len(lines) <= limits.ROWS, f"{path} has more than {limits.ROWS:,} rows; thin it out")
    filled = [line.strip()[:2000] for line in lines if re.search(r"\d", line) and not _COMMENT.match(line)]
    require(filled, f"{path} holds no numbers")
    delimiter = _delimiter(filled[len(filled) // 2 :][:30] if len(filled) > 60 else filled[-30:])
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True
    )
    above: list[list[str]] = []
    rows: dict[int, tuple[str, ...]] = {}
    try:
        for row in reader:
            if not rows and sum(bool(_NUMERIC.fullmatch(cell.strip())) for cell in row) < 2:
                above += [row] if sum(bool(cell.strip()) for cell in row) > 1 else []
            elif (text := " ".join(row).strip()) and not _COMMENT.match(text) and not _SUMMARY.match(text):
                rows[reader.line_num] = tuple(row)
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}") from None
    require(rows, f"{path} has no row with two or more numbers")
    if len(above) > 1 and any(_NUMERIC.fullmatch(cell.strip()) for cell in above[-1]):
        raise InputError(f"{path}, row {min(rows) - 1}: {delimiter.join(above[-1])!r} is not a row of numbers")
    names, units = _header([[cell for cell in row if cell != "#" or delimiter != " "] for row in above])
    width = len(names) or len(rows[min(rows)])
    for line, cells in rows.items():
        if len(cells) > width and "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, row {line}: {len(cells)} values in {width} columns; is a decimal comma unquoted?"
            )
    return Table(str(path), names, units, list(rows.values()), list(rows), delimiter)


def _delimiter(lines: list[str]) -> str:
    from clevercsv import Detector

    sample = "\n".join(lines)
    marks = [mark for mark in "\t;|," if sample.count(mark) >= len(lines) / 2] or [" "]
    dialect = Detector().detect(sample, delimiters=marks, method="consistency")
    return (dialect and dialect.delimiter) or marks[0]


def _header(above: list[list[str]]) -> tuple[list[str], list[str]]:
    """The names, and their units: in brackets after them, or in a row of their own below."""
    own_row = len(above) > 1 and all(_UNIT.fullmatch(cell.strip()) for cell in above[-1])
    headings = [match for cell in (above[-1 - own_row] if above else []) if (match := _HEADING.fullmatch(cell))]
    units = [cell.strip("()[] -") for cell in above[-1]] if own_row else [match["unit"] or "" for match in headings]
    return [match["name"] for match in headings], units + [""] * len(headings)
