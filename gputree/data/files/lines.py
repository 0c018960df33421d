"""Read a text file's lines into cells of text, and account for each line that does not fit."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from gputree.data.files.database import Database, first_line
from gputree.data.files.options import ENCODINGS, File, advice

# Left to itself, DuckDB would take # for a comment, ' for a quote, and a folder y=7 for a column.
_FIXED = (
    "quote = $quote, escape = $quote, comment = '', header = false, hive_partitioning = false, "
    "encoding = $encoding, compression = $compression"
)
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_SNIFFED_ROWS = 2048
_MOST_REJECTS = 100_000  # a short line has one for each field that it lacks
_CURE = (
    "Mend the line that is wrong, quoting any value that holds the separator; or pass "
    "gputree.File(path, ...) with separator=, or with skip= for lines above the table."
)


class Lines(NamedTuple):
    """What was read into `cells`."""

    width: int
    short_ones: list[str]  # those above the first of that width
    error: ValueError | None  # to raise unless those are a title


def read_lines(database: Database, file: File) -> Lines:
    """Any other line that is not blank is an error."""
    options = {
        "pattern": database.pattern,
        "encoding": file.encoding,
        "compression": _COMPRESSIONS.get(Path(file.path).suffix.lower(), "none"),
        "skip": file.skip or 0,
        "quote": '"',
    }
    separator, width, n_above = _sniff(database, file, options)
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
        cause = first_line(error)
        if "invalid state" in cause:
            cause = "Its lines do not all end alike (CRLF, LF or CR). Save it again with one kind."
        raise ValueError(f"{database.title} cannot be read. {cause}") from None

    rejects = database.rows(
        "select line, min(error_type::varchar), any_value(csv_line), count(*) from reject_errors "
        "group by line order by line"
    )
    faults = [reject for reject in rejects if reject[2].strip() or reject[1] != "MISSING COLUMNS"]
    above = [fault for fault in faults if fault[0] <= n_above and fault[1] == "MISSING COLUMNS"]
    if len(faults) > len(above):
        raise _fault(database.title, file, width, n_above + 1, *faults[len(above)][:3])
    ragged = ValueError(
        f"Line {n_above + 1} of {database.title} has {width} fields, which is more than the lines "
        f"above it have. {_CURE}"
    )
    if sum(reject[3] for reject in rejects) >= _MOST_REJECTS:  # later ones were not kept
        raise (
            ragged if above else ValueError(f"{database.title} has too many lines of only spaces.")
        )
    return Lines(width, [text.strip() for _, _, text, _ in above], ragged if above else None)


def _sniff(database: Database, file: File, options: dict[str, object]) -> tuple[str, int, int]:
    """As DuckDB sees them: the separator, the width, and the lines above the first so wide."""
    given = ", delim = $separator" * (file.separator is not None)
    given += ", skip = $skip" * (file.skip is not None)
    query = (
        f"select Delimiter, len(Columns), SkipRows from sniff_csv($pattern, {_FIXED}{given}, "
        f"all_varchar = true, strict_mode = false, sample_size = {_SNIFFED_ROWS}, "
        "ignore_errors = $forgives)"
    )
    found = file.separator or ",", 1, file.skip or 0
    # Strictly, it sees past a title. A bad line or quote makes it see one column, unless forgiven.
    for forgives, quote in (False, '"'), (True, '"'), (True, ""):
        chosen = options | {"separator": file.separator, "forgives": forgives, "quote": quote}
        with suppress(duckdb.Error):  # reading will meet the same fault, and give its line
            (found,) = database.rows(query, **chosen)
        if found[1] > 1:
            break
    return found


def _fault(
    title: str, file: File, width: int, full_line: int, line: int, kind: str, text: str
) -> ValueError:
    where = f"Line {line} of {title}"
    if kind == "INVALID ENCODING":
        others = " or ".join(advice(encoding=name) for name in ENCODINGS if name != file.encoding)
        return ValueError(f"{where} is not {file.encoding}. Save it as UTF-8, or pass {others}.")
    if kind == "UNQUOTED VALUE":
        return ValueError(f"{where} has a quote that is stray or never closed: {text[:80]!r}.")
    if kind not in ("MISSING COLUMNS", "TOO MANY COLUMNS"):
        return ValueError(f"{where} cannot be read ({kind.lower()}).")
    return ValueError(
        f"{where} has {'fewer' if kind == 'MISSING COLUMNS' else 'more'} fields than the {width} "
        f"of line {full_line}: {text.strip()[:80]!r}. {_CURE}"
    )
