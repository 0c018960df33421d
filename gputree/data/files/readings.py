"""The ways to read a tidy word, and hints of what else it may be. None is "does not fit"."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from gputree.data.schema import Spelling

type Reading = Callable[[str], Any]

# Among numbers, dates or booleans these stand for a missing value. Among text they are text.
MARKERS = {"?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "."}

_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"(?ai)[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)")
_LONG_WHOLE = re.compile(r"[-+]?0*([1-9][0-9]{15,})")
_SPACES = " \u00a0\u202f"
_DIGITS = rf"(\d{{1,3}}([.,'\u2019{_SPACES}]\d{{3}})+|\d\d?(,\d\d)+,\d{{3}}|\d+)"
_DECIMALS = r"[.,\uff0e]\d+"
_MINUS = "[-+\u2212\u2013]"
_CURRENCY = r"[$\xa2-\xa5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20cf\ufdfc\uff04\uffe0-\uffe6]"
_LETTER = r"[^\W\d_]"
# A whole number after letters is a code, such as N123.
_WITH_UNIT = re.compile(
    rf"\D{{1,5}}{_DIGITS}{_DECIMALS}\D?"
    rf"|-?{_DIGITS}({_DECIMALS})?[{_SPACES}]?({_LETTER}|°)({_LETTER}|/)*"
)

# Every number, date and measure starts so, and few names or identifiers do.
may_be_typed = re.compile(rf"(?i)[\W\d]|inf|nan|[a-z]{{3,9}}\.? +\d|\D{{1,5}}\d.*{_DECIMALS}").match
as_code = re.compile(r"(?a)0\d+(\.\d+)?").fullmatch
with_decimals = re.compile(r"(?a)[-+]?\d*[.,]\d+").fullmatch
like_a_number = re.compile(
    rf"\(?{_MINUS}?({_CURRENCY} ?)?{_MINUS}?{_DIGITS}({_DECIMALS})?"
    rf"([{_SPACES}]?(%|{_CURRENCY})|[eE][-+]?\d+)?[-)]?"
).fullmatch
like_a_code = re.compile(r"(?a)[A-Z]{1,2}|[A-Z]?\d+[A-Z]{0,2}|[vV]\d[\d.]*").fullmatch
like_a_row = re.compile(r"(?a)[^;]*\d;(-?\d|.*;|[^;]+$)").match


def is_marker(word: str) -> bool:
    """Whether it is one of `MARKERS`, in any case."""
    return len(word) <= 4 and word.lower() in MARKERS


def boolean(word: str) -> bool | None:
    """In any case."""
    return _BOOLEANS.get(word.lower())


def grouped(spelling: Spelling) -> tuple[str, str]:
    """Patterns for a number with its thousands marked, and for that mark. Arrow takes them too."""
    mark = f"[{_SPACES if spelling.thousands == ' ' else spelling.thousands}]"
    return rf"^[-+]?[0-9]{{1,3}}({mark}[0-9]{{3}})+([{spelling.decimal}][0-9]*)?$", mark


@cache
def number(spelling: Spelling) -> Reading:
    """The reading of numbers that are so spelled. `float` alone would take the code 1_2 for 12."""
    whole, mark = grouped(spelling)

    def read(word: str) -> float | None:
        if spelling.thousands and re.match(whole, word):
            word = re.sub(mark, "", word)
        if spelling.decimal == ",":
            word = word.replace(".", "!").replace(",", ".")
        return float(word) if _NUMBER.fullmatch(word) else None

    return read


def rounded(word: str) -> str | None:
    """The word, if it is a whole number that float64 cannot hold."""
    found = _LONG_WHOLE.fullmatch(word)
    return word if found and f"{float(found[1]):.0f}" != found[1] else None


def unit(word: str) -> str | None:
    """What is written beside a number."""
    return re.sub("[-+0-9.,() ]", "", word) if _WITH_UNIT.fullmatch(word) else None
