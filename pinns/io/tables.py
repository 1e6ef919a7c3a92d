"""Tables of numbers, as people and spreadsheets save them.

A reader asks a `Table` for each quantity by name, and gets it in the unit that it wants. The table remembers what
was asked for, so that no column is dropped unseen: `left_out` lists the rest, and `refuse_lookalikes` refuses those
among them that seem to hold a quantity that was not found.
"""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinns.errors import InputError, require
from pinns.io import cells, units

Columns = Mapping[str, str]  # the user's heading for a quantity, as in {z: elev}

GAPS = ("", "-", "nan", "na", "n/a", "#n/a", "null")  # what stands where nothing was measured
COUNTERS = ("no", "nr", "n", "i", "id", "index", "point", "row", "")
DATE_ORDERS = ("d/m/y", "m/d/y")
COORDINATE_UNITS = {"t": "s", "x": "m", "y": "m"}
_SUMMARY = re.compile(r"(total|sum|mean|average)\b", re.IGNORECASE)
_BRACKETS = re.compile(r"(?P<name>.*?)\s*[(\[]\s*(?P<unit>[^\[\]]*?)\s*[)\]]", re.DOTALL)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")  # as in 2.200, which may be a decimal too
_SEPARATOR = r"(?:\s+in\s+|_in_|[\s_/,.-]+)"  # between a name and a unit without brackets


class Heading(NamedTuple):
    text: str
    name: str
    unit: str

    @classmethod
    def of(cls, text: str, unit: str = "") -> "Heading":
        text = " ".join(unicodedata.normalize("NFKC", text[:200]).lstrip("# ").split())
        if match := _BRACKETS.fullmatch(text):
            return cls(text, match["name"], match["unit"].strip("-"))
        return cls(text, text, unit)

    def is_named(self, name: str) -> bool:
        return re.sub(r"[ _]", "", self.name).casefold() == re.sub(r"[ _]", "", name).casefold()

    def unit_after(self, name: str) -> str:
        """The unit in a heading such as `speed km/h` or `z_ft`, if it is one for this name."""
        match = re.fullmatch(re.escape(name) + _SEPARATOR + "(.+)", self.name, re.IGNORECASE)
        return match[1] if match and not self.unit and units.is_unit(match[1]) else ""


class Table:
    """Rows of text under `headings`, of which there are none if the file has no header."""

    def __init__(
        self, path: str, headings: list[Heading], rows: dict[int, list[str]], delimiter: str, columns: Columns
    ) -> None:
        self.path, self.headings, self.delimiter, self.columns = path, headings, delimiter, columns
        self.rows, self.lines = list(rows.values()), list(rows)
        self.used: dict[int, str] = {}  # the name under which each column was found
        self._missing: list[Sequence[str]] = []
        self._stated_units: dict[int, str] = {}
        self._origins: dict[int, str] = {}

    @property
    def names(self) -> list[str]:
        return [heading.name for heading in self.headings]

    @property
    def filled(self) -> list[int]:
        """The columns that hold anything."""
        return sorted({k for row in self.rows for k, cell in enumerate(row) if cell})

    def label(self, column: int) -> str:
        return self.headings[column].text if column < len(self.headings) else f"column {column + 1}"

    def unit(self, column: int) -> str:
        """The unit in the file's heading or else in `columns`; empty if there is none."""
        own = self.headings[column].unit if column < len(self.headings) else ""
        return own or self._stated_units.get(column, "")

    # Finding columns.

    def has(self, name: str, *aliases: str) -> bool:
        return self._locate(name, aliases) is not None

    def find(self, name: str, *aliases: str) -> int | None:
        """The column that `columns` gives for `name`, or else the first that has one of these names, in any case."""
        found = self._locate(name, aliases)
        if found is None:
            # One `columns` serves all tables of a problem, so an entry need not apply where the usual name is there.
            require(
                name not in self.columns,
                f"{self.path} has no column {self.columns.get(name)!r} for {name}; its header is {self.names}",
            )
            self._missing.append([name, *aliases])
        else:
            self.used[found] = name
        return found

    def column(self, name: str, *aliases: str) -> int:
        found = self.find(name, *aliases)
        if found is None:
            header = [heading.text for heading in self.headings]
            hint = f". Name it with columns: {{{name}: HEADING}}" if header else ""
            raise InputError(f"{self.path} has no column {name!r}; its header is {header or 'missing'}{hint}")
        return found

    def _locate(self, name: str, aliases: Sequence[str]) -> int | None:
        if name in self.columns and (chosen := self._chosen(name)) is not None:
            return chosen
        taken = {self._chosen(other) for other in self.columns} | {k for k in self.used if self.used[k] != name}
        return self._named([name, *aliases], [k for k in range(len(self.headings)) if k not in taken])

    def _named(self, names: Sequence[str], free: Sequence[int]) -> int | None:
        for name in names:
            found = [k for k in free if self.headings[k].name == name]
            found = found or [k for k in free if self.headings[k].is_named(name)]
            require(len(found) < 2, f"{self.path} has {len(found)} columns named {name!r}; choose one with `columns`")
            if found:
                return found[0]
        for name in names:
            found = [k for k in free if self.headings[k].unit_after(name)]
            require(len(found) < 2, f"{self.path} has {len(found)} columns for {name!r}; choose one with `columns`")
            if found:
                heading = self.headings[found[0]]
                self.headings[found[0]] = Heading(heading.text, name, heading.unit_after(name))
                return found[0]
        return None

    def _chosen(self, name: str) -> int | None:
        """The column of an entry of `columns`: a heading, perhaps with `(unit)`, perhaps with `since ORIGIN`."""
        text, _, origin = str(self.columns[name]).partition(" since ")
        entry = Heading.of(text)
        whole = [k for k, heading in enumerate(self.headings) if heading.text.casefold() == entry.text.casefold()]
        found = whole[0] if len(whole) == 1 else self._named([entry.name], range(len(self.headings)))
        if found is None:
            return None
        heading = self.headings[found]
        if not (heading.unit or entry.unit):
            endings = [heading.name[gap.end() :] for gap in re.finditer("[ _]", heading.name)]
            self.headings[found] = heading._replace(unit=next(filter(_is_unit, endings), ""))
        self._stated_units[found], self._origins[found] = entry.unit, origin.strip()
        return found

    def left_out(self) -> list[str]:
        """The headings of the columns of numbers that nobody asked for, but for a count of the rows."""
        sample = self.rows[:: 1 + len(self.rows) // 200]
        return [
            heading.text
            for k, heading in enumerate(self.headings)
            if k not in self.used
            and heading.name.casefold().rstrip(".") not in COUNTERS
            and any(k < len(row) and cells.is_value(row[k]) for row in sample)
        ]

    def refuse_lookalikes(self) -> None:
        """Refuse a column that is left out although its heading mentions a quantity that was not found."""
        for name, *aliases in self._missing:
            for text in self.left_out():
                spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", Heading.of(text).name)
                if {word.casefold() for word in (name, *aliases)} & set(re.split(r"[\W_\d]+", spaced.casefold())):
                    raise InputError(
                        f"{self.path}: is the column {text!r} {name}? "
                        f"If so, set columns: {{{name}: {text!r}}}; if not, rename it"
                    )

    # Reading them.

    def raw(self, column: int) -> np.ndarray:
        """A column as it stands, whatever its unit."""
        return self._read(column, gaps=False)[0]

    def values(self, column: int, unit: str, gaps: bool = False, assumed: str | None = None) -> np.ndarray:
        """A column in `unit`. If it names no unit of its own, it is in the `assumed` one, or else in `unit`."""
        found, own = self._read(column, gaps)
        return units.convert(found, own or assumed or unit, unit, f"{self.path}, {self.label(column)}")

    def quantity(self, name: str, column: int, gaps: bool = False) -> np.ndarray:
        """A column for a problem that is in whatever units its user chose.

        Nothing tells which those are, so a unit other than SI must be settled by `columns`.
        """
        stated = self._stated_units.get(column, "")
        if stated and ":" not in stated and stated.lower() not in DATE_ORDERS:  # those only say how a time is read
            return self.values(column, stated, gaps)
        found, own = self._read(column, gaps)
        usual = COORDINATE_UNITS.get(name)
        if not own or own == usual or units.is_si(own, usual):
            return found
        heading = self.headings[column].name
        raise InputError(
            f"{self.path}: {self.label(column)!r} is in {own}, but a config does not say which units it is in. "
            f"If it is in {own} too, set columns: {{{name}: '{heading} ({own})'}}. "
            "Put another unit there, and the column is converted to it"
        )

    def quantities(self, names: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> np.ndarray:
        """The values [names, rows] of `quantity`. A table without a header must have just these, in order."""
        bare = not self.headings and len(self.filled) == len(names)
        found = self.filled if bare else [self.column(name, *aliases.get(name, [])) for name in names]
        return np.stack([self.quantity(name, column) for name, column in zip(names, found, strict=True)])

    def _read(self, column: int, gaps: bool) -> tuple[np.ndarray, str]:
        """The numbers in a column, and their unit."""
        texts, unit = [row[column] if column < len(row) else "" for row in self.rows], self.unit(column)
        if any(cells.CLOCK.fullmatch(text) or cells.DATE.fullmatch(text) for text in texts[:100]):
            found, unit = self._clock(column, texts), "s"
        else:
            found, origin = cells.numbers(texts, self._decimal_mark), self._origins.get(column)
            advice = "format it as times or dates; if it counts from there already, head it otherwise"
            require(not origin, f"{self.path}, {self.label(column)}: {texts[0]!r} is no time like {origin!r}; {advice}")
        for row in np.flatnonzero(~np.isfinite(found)):
            if not gaps or texts[row].casefold() not in GAPS:
                place = f"{self.path}, row {self.lines[row]}"
                raise InputError(f"{place}: {self.label(column)} is {texts[row]!r}, not a finite number")
        return found, unit

    def _clock(self, column: int, texts: list[str]) -> np.ndarray:
        """Seconds from clock times or dates."""
        what, origin = f"{self.path}, {self.label(column)}", self._origins.get(column)
        first = next(text for text in texts if cells.is_value(text))
        dated = bool(cells.DATE.fullmatch(first))
        require(
            origin or not dated,
            f"{what}: which moment is t = 0? Say it as in columns: {{t: '{self.label(column)} since {first}'}}",
        )
        times = [origin or "0:00:00", *texts]
        style = self.unit(column).lower()
        either = next(filter(cells.EITHER_ORDER.match, times), None)
        require(
            not either or style in DATE_ORDERS,
            f"{what}: does {either!r} begin with the day or the month? Add (d/m/y) or (m/d/y) to the heading",
        )
        short = [text for text in times if re.fullmatch(r"\d+:\d+", text)]
        if short and not any(re.fullmatch(r"\d+:\d+[.,]\d+", text) for text in times):
            require(
                style.startswith(("h", "m")),
                f"{what}: is {short[0]!r} hours or minutes? Add (h:mm) or (m:ss) to the heading",
            )
            if style.startswith("h"):
                times = [re.sub(r"^(\d+:\d+)$", r"\1:00", text) for text in times]
        found = np.array([cells.seconds(text, month_first=style == "m/d/y") for text in times])
        alike = np.isfinite(found[0]) and bool(cells.DATE.fullmatch(times[0])) == dated
        require(alike, f"{what}: write the moment after 'since' like {first!r}, not {origin!r}")
        return found[1:] - found[0]

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark with which more of the table's numbers can be read."""
        marked = [cell for row in self.rows for cell in row if "," in cell and cells.NUMBER.fullmatch(cell)]
        if not marked and self.delimiter == ";":  # semicolons go with decimal commas, and points between thousands
            dotted = [cell for row in self.rows for cell in row if "." in cell and cells.NUMBER.fullmatch(cell)]
            if dotted and all(map(_THOUSANDS.fullmatch, dotted)):
                advice = "If so, save with commas between the columns; if not, without marks between thousands"
                raise InputError(f"{self.path}: is the point in {dotted[0]!r} a decimal mark? {advice}")
        if not marked or not self.delimiter:
            return "."
        sample = marked[:1000] + [cell for row in self.rows[:1000] for cell in row if "." in cell]
        point, comma = (np.isfinite(cells.numbers(sample, mark)).sum() for mark in ".,")
        require(
            point != comma or self.delimiter == ";",
            f"{self.path}: is the comma in {marked[0]!r} a decimal mark? Save with decimal points",
        )
        return "." if point > comma else ","


def read_table(path: str | os.PathLike[str], columns: Columns | None = None) -> Table:
    """The header is the last row of names above the numbers. Titles, comments and empty rows are passed over."""
    path = os.fspath(path)
    source, delimiter = cells.read_cells(path)
    above: list[cells.Row] = []
    rows: dict[int, list[str]] = {}
    for line, row in source:
        first = next((cell for cell in row if cell), "")
        remark = cells.COMMENT.match(first) or _SUMMARY.match(first)
        if rows or (sum(map(cells.is_value, row)) > 1 and not remark):
            if first and not remark:
                rows[line] = row
        elif sum(map(bool, row)) > 1 or cells.is_value(first):
            above.append((line, row[1:] if row[0] == "#" and delimiter == " " else row))
    last = f", but row {above[-1][0]} is {above[-1][1][:6]}" if above else ""
    require(rows, f"{path} holds no numbers: it needs rows of two or more{last}")
    while above and any(map(cells.is_value, above[-1][1])):  # first rows with gaps, or with bad cells
        line, row = above.pop()
        if not cells.COMMENT.match(row[0]) and (above or cells.is_value(row[0]) or len(row) == len(rows[max(rows)])):
            rows[line] = row
    rows = dict(sorted(rows.items()))
    headings = _headings([row for _, row in above])
    width = len(headings) or len(rows[min(rows)])
    for line, row in rows.items():
        if any(row[width:]):
            raise InputError(f"{path}, row {line}: {len(row)} values in {width} columns; is a decimal comma unquoted?")
    if not headings and delimiter == "," and width > 2:  # 100,29,45 may be three numbers or two
        require(
            any("." in cell or "," in cell for row in rows.values() for cell in row),
            f"{path}: is each comma in row {min(rows)} between columns, or is one a decimal mark? "
            "Add a header, or save with decimal points",
        )
    return Table(path, headings, rows, delimiter, columns or {})


def _headings(above: list[list[str]]) -> list[Heading]:
    """The names, with their units in brackets or in a row of their own below."""
    if len(above) > 1 and len(above[-2]) >= len(above[-1]) and _are_units(above[-1]):
        below = [cell.strip("()[] -") for cell in above[-1]] + [""] * len(above[-2])
        return [
            Heading.of(name, unicodedata.normalize("NFKC", unit)) for name, unit in zip(above[-2], below, strict=False)
        ]
    return [Heading.of(name) for name in above[-1]] if above else []


def _is_unit(text: str) -> bool:
    if len(text) == 1:  # nearly every letter is some unit, and more often a name
        return text in "msh-°%"
    return units.is_unit(text)


def _are_units(row: list[str]) -> bool:
    filled = [unicodedata.normalize("NFKC", cell) for cell in row if cell]
    return sum(cell[0] in "([" or _is_unit(cell) for cell in filled) > len(filled) / 2
