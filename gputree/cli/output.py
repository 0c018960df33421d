"""Results, on standard output or in a file that a failure leaves as it was."""

import csv
import io
import json
import math
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from gputree.explain.words import printable
from gputree.model.container import replacing

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_HARMLESS = re.compile(r"[-+]([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)?")  # a number, or a lone sign
_NEEDS_QUOTES = re.compile(r"[;\t\r]")  # at which some spreadsheets would start a cell


def check_output(output: str | None, *inputs: str) -> None:
    """Refuse, before any long work, a path that cannot or must not be written."""
    if output is None:
        return
    path = Path(os.path.realpath(Path(os.path.expanduser(output))))
    is_folder = path.is_dir() or output.endswith(("/", os.sep))
    if is_folder or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"--output {output!r} is not a file in a folder that can be written.")
    for given in inputs:
        with suppress(OSError):
            if path.samefile(Path(os.path.expanduser(given))):
                raise ValueError(f"--output {output!r} would replace the input. Choose another.")


def may_reach_terminal(output: str | None) -> bool:
    """Whether a result goes anywhere but to a file."""
    with suppress(OSError):
        return output is None and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return True


@contextmanager
def opened(output: str | None) -> Iterator[IO[bytes]]:
    """The file, or else standard output."""
    if output is None:
        own: Any = sys.stdout.buffer
        is_raw = isinstance(own, io.RawIOBase)  # which may write only a part, and say nothing
        with open(own.fileno(), "wb", closefd=False) if is_raw else nullcontext(own) as file:
            yield file
            file.flush()
    else:
        with replacing(output) as file:
            yield file


def write_text(text: str, output: str | None = None) -> None:
    """As UTF-8, with a line end."""
    with opened(output) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")


def write_json(document: Any, output: str | None = None) -> None:
    """A number that JSON lacks is null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    write_text(json.dumps(finite(document), default=str), output)


def write_csv(names: Sequence[str], columns: Sequence[list[Any]], output: str | None) -> None:
    """Text stays text in a spreadsheet, and cannot drive a terminal."""
    is_shown, quotes_all = may_reach_terminal(output), False
    safe: list[list[Any]] = []
    for cells in list(names), *columns:
        texts = {cell: _as_text(cell, is_shown) for cell in set(cells) if isinstance(cell, str)}
        safe.append([texts.get(cell, cell) for cell in cells] if texts else cells)
        quotes_all = quotes_all or any(map(_NEEDS_QUOTES.search, texts))
    quoting: Any = csv.QUOTE_NONNUMERIC if quotes_all else csv.QUOTE_MINIMAL
    with opened(output) as file:
        stream = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            delimiter = "\t" if (output or "").lower().endswith(".tsv") else ","
            writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n", quoting=quoting)
            writer.writerow(safe[0])
            writer.writerows(zip(*safe[1:], strict=True))
        finally:
            stream.detach()


def _as_text(cell: str, is_shown: bool) -> str:
    cell = "'" + cell if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell
    return CONTROLS.sub(lambda match: printable(match[0]), cell) if is_shown else cell
