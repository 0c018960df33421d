"""Read a text file's lines into cells of text, and account for each line that does not fit."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from gputree.data.files.database import Database, first_line, pattern_of
from gputree.data.files.options import File, advice
from gputree.data.schema import Name

# Left to itself, DuckDB would take # for a comment, ' for a quote, and a folder y=7 for a column.
_FIXED = "quote = $quote, escape = $quote, comment = '', header = false, hive_partitioning = false"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SNIFFED_ROWS = 2048
_MOST_REJECTS = 100_000  # a short line has one for each field that it lacks
_SHORT, _LONG = "MISSING COLUMNS", "TOO MANY COLUMNS"
_CURE = (
    "Mend the line that is wrong, quoting any value that holds the separator; or pass "
    "gputree.File(path, ...) with separator=, or with skip= for lines above the table."
)


class Lines(NamedTuple):
    """What was read into `cells`."""

    separator: str
    width: int
    short_ones: list[str]  # those above the first of that width
    error: ValueError | None  # to raise unless those are a title


def read_lines(database: Database, file: File, features: Collection[Name]) -> Lines:
    """Any other line that is not blank is an error. One of `features` alone is no title."""
    with tempfile.TemporaryDirectory(prefix="gputree") as folder:
        _copy_as_utf8(database, file, copy := Path(folder, "table.csv"))
        options = {"pattern": pattern_of(copy), "skip": file.skip or 0, "quote": '"'}
        separator, width, n_above = _sniff(database, file, options)
        with copy.open(encoding="utf-8", errors="replace") as text:
            if n_above and file.skip is None and text.readline(1000).strip('"\n') in features:
                separator, width, n_above = file.separator or ",", 1, 0
        try:
            database.rows(
                f"create table cells as from read_csv($pattern, {_FIXED}, auto_detect = false, "
                "delim = $separator, columns = $columns, skip = $skip, store_rejects = true, "
                f"rejects_limit = {_MOST_REJECTS})",
                separator=separator,
                columns={f"c{place}": "VARCHAR" for place in range(width)},
                **options,
            )
        except duckdb.Error as error:
            raise ValueError(f"{database.title} cannot be read. {first_line(error)}") from None

    rejects = database.rows(
        "select line, min(error_type::varchar), any_value(csv_line), count(*) from reject_errors "
        "group by line order by line"
    )
    faults = [reject[:3] for reject in rejects if reject[2].strip() or reject[1] != _SHORT]
    above = [text.strip() for line, kind, text in faults if line <= n_above and kind == _SHORT]
    if others := [fault for fault in faults if fault[0] > n_above or fault[1] != _SHORT]:
        raise _fault(database.title, file, width, n_above + 1, *others[0])
    ragged = ValueError(
        f"Line {n_above + 1} of {database.title} has {width} fields, which is more than the lines "
        f"above it have. {_CURE}"
    )
    if sum(reject[3] for reject in rejects) >= _MOST_REJECTS:  # later ones were not kept
        raise ragged if above else ValueError(f"{database.title} has too many blank lines.")
    return Lines(separator, width, above, ragged if above else None)


def _copy_as_utf8(database: Database, file: File, copy: Path) -> None:
    """DuckDB lacks Excel's encodings, and fails on its mixed line ends and its byte-order mark.

    Bad bytes are passed on, for DuckDB to name their line.
    """
    opener = _OPENERS.get(database.path.suffix.lower(), open)
    encoding = "utf-8-sig" if file.encoding == "utf-8" else file.encoding
    try:
        with (
            opener(database.path, "rt", encoding=encoding, errors="surrogateescape") as source,
            copy.open("w", encoding="utf-8", errors="surrogateescape", newline="") as target,
        ):
            shutil.copyfileobj(source, target)
    except (UnicodeError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # the system's fault, rather than the file's
            raise
        raise ValueError(f"{database.title} cannot be read: {error}.") from None


def _sniff(database: Database, file: File, options: dict[str, Any]) -> tuple[str, int, int]:
    """As DuckDB sees them: the separator, the width, and the lines above the first so wide."""
    is_tabbed = ".tsv" in map(str.lower, database.path.suffixes)
    separator = file.separator or "\t" * is_tabbed
    given = ", delim = $separator" * bool(separator) + ", skip = $skip" * (file.skip is not None)
    found = separator or ",", 1, file.skip or 0
    # It sees one column wherever a line does not fit, so it is allowed more by turns.
    for quote, allowed in (
        ('"', ", skip = 0" * (file.skip is None)),
        ('"', ""),  # a title
        ('"', ", ignore_errors = true"),  # a short or long line
        ("", ", ignore_errors = true"),  # a stray quote
    ):
        with suppress(duckdb.Error):  # reading will meet the same fault, and give its line
            (found,) = database.rows(
                f"select Delimiter, len(Columns), SkipRows from sniff_csv($pattern, {_FIXED}, "
                f"all_varchar = true, sample_size = {_SNIFFED_ROWS}{given}{allowed})",
                **options | {"separator": separator, "quote": quote},
            )
        if found[1] > 1:
            break
    return found


def _fault(
    title: str, file: File, width: int, full_line: int, line: int, kind: str, text: str
) -> ValueError:
    where = f"Line {line} of {title}"
    if kind == "INVALID ENCODING":
        return ValueError(
            f"{where} is not {file.encoding}. Name the file's encoding, as in "
            f"{advice(encoding='cp1252')}; Excel's \"Unicode Text\" is 'utf-16'."
        )
    if kind == "UNQUOTED VALUE":
        return ValueError(f"{where} has a quote that is stray or never closed: {text[:80]!r}.")
    if kind not in (_SHORT, _LONG):
        return ValueError(f"{where} cannot be read ({kind.lower()}).")
    return ValueError(
        f"{where} has {'fewer' if kind == _SHORT else 'more'} fields than the {width} "
        f"of line {full_line}: {text.strip()[:80]!r}. {_CURE}"
    )
