"""The cells of a text table or a workbook, and the numbers and times that they spell."""

import contextlib
import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator

import dateutil.parser
import numpy as np

from pinns import limits
from pinns.errors import InputError, one_of, require
from pinns.io.text import read_bytes, read_text

Row = tuple[int, list[str]]  # its number in the file, and its cells

NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,\s']*([eE][-+]?\d+)?")
CLOCK = re.compile(r"\d+(:[0-5]?\d){1,2}([.,]\d+)?")
_DAY = r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?([-/.]\d\d?[-/.]|[- ][A-Za-z]{3,9}[- ])(\d\d){1,2})"
DATE = re.compile(_DAY + r"([T ][\d:.,]+ ?(Z|[-+][\d:]+|[AP]M)?)?")
EITHER_ORDER = re.compile(r"\d\d?[-/]\d\d?[-/]")  # the start of a date whose day may come first, or its month
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|```)")  # but not a spreadsheet's error, such as #DIV/0!
WORKBOOK = re.compile(r"(?P<file>.*\.(xlsx|xlsm|xlsb|xls|ods))(#(?P<sheet>.*))?", re.IGNORECASE | re.DOTALL)
SAMPLE_LINES = 20  # from each end of a file, to find its dialect
_SPACED = re.compile(r"([-+]?\d+(,\d+)?([eE][-+]?\d+)?( |$)){2,}")  # a row of numbers with decimal commas

# A number with a decimal point or a decimal comma, and the other mark or a space between thousands.
_STYLES = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


def numbers(texts: list[str], mark: str) -> np.ndarray:
    """The numbers that `texts` spell with this decimal mark, or NaN."""
    if mark == ".":
        with contextlib.suppress(ValueError):  # plain numbers are the usual case, and far quicker
            return np.array(texts, dtype=float)
    return np.array([_number(text, mark) for text in texts])


def _number(cell: str, mark: str) -> float:
    cell = " ".join(cell.replace("−", "-").split())
    if not NUMBER.fullmatch(cell) or not _STYLES[mark].fullmatch(cell):
        return np.nan
    thousands = "," if mark == "." else "."
    return float(re.sub(rf"[ '{thousands}]", "", cell).replace(",", "."))


def seconds(cell: str, month_first: bool = False) -> float:
    """The seconds in m:ss or h:mm:ss, those since 1970 of a date, or NaN."""
    if CLOCK.fullmatch(cell):
        fields = cell.replace(",", ".").split(":")
        return sum(float(field) * 60**k for k, field in enumerate(reversed(fields)))
    if not DATE.fullmatch(cell):
        return np.nan
    try:
        if cell[:4].isdigit():
            moment = datetime.datetime.fromisoformat(cell.replace("/", "-"))
        else:
            moment = dateutil.parser.parse(cell, dayfirst=not month_first)
    except (ValueError, OverflowError):
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell) or DATE.fullmatch(cell))


def read_cells(path: str) -> tuple[Iterator[Row], str]:
    """The rows of a file, and the mark between its columns; a workbook has none."""
    if workbook := WORKBOOK.fullmatch(path):
        return _sheet(workbook["file"], workbook["sheet"]), ""
    lines = read_text(path).splitlines()
    require(len(lines) <= limits.ROWS, f"{path} has more than {limits.ROWS:,} rows; thin it out")
    delimiter = _delimiter([line for line in lines if line.strip() and not COMMENT.match(line)])
    return _split(path, lines, delimiter), delimiter


def _delimiter(lines: list[str]) -> str:
    from clevercsv import Detector

    ends = lines[:SAMPLE_LINES] + lines[SAMPLE_LINES:][-SAMPLE_LINES:]
    sample = [re.sub(" +", " ", line[:2000].strip(" ")) for line in ends]
    if sum(bool(_SPACED.fullmatch(line)) for line in sample) > len(sample) / 2:  # its commas are as regular as its gaps
        return " "
    sample = [re.sub(_DAY + r"( [\d:]+( [AP]M)?)?", "0", line) for line in sample]  # a date's gaps part no columns
    dialect = Detector().detect("\n".join(sample), delimiters=list(",;\t| "), method="consistency")
    return (dialect and dialect.delimiter) or ","


def _split(path: str, lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}") from None


def _sheet(path: str, name: str | None) -> Iterator[Row]:
    """The sheet with this name, or the only one that holds numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    file = io.BytesIO(read_bytes(path))
    try:
        if zipfile.is_zipfile(file):
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            require(unpacked <= limits.FILE_BYTES, f"{path} unpacks to over {limits.FILE_BYTES // 2**20} MB")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        if name:
            one_of(f"sheet in {path}:", name, book.sheet_names)
        titles = [name] if name else book.sheet_names
        sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable workbook ({error})") from None
    texts = {title: [[_text(value) for value in row] for row in rows] for title, rows in sheets.items()}
    filled = [title for title, rows in texts.items() if any(sum(map(is_value, row)) > 1 for row in rows)]
    require(filled, f"{path} holds no numbers")
    require(len(filled) == 1, f"{path} has tables on the sheets {filled}; choose one as '{path}#{filled[0]}'")
    return enumerate(texts[filled[0]], 1)


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, rest = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    return str(value).strip()
