"""The ways to read a cell of text, as SQL expressions that are null where they do not fit."""

import re

from gputree.data.schema import Spelling

# Among numbers, dates or booleans these stand for a missing value. Among text they are text.
MARKERS = "('?', 'na', 'n/a', '#n/a', '<na>', 'nan', 'nat', 'null', 'none', '\\n', '-', '.')"
DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"

_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_TWO_ORDERS = r"\d\d?[-/.]\d\d?[-/.](1[6-9]\d\d|2[01]\d\d|9999|0001)(,? .*)?"
_NAMED_MONTH = rf"(?i)(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )\d{{4}}( .*)?"
_ZONE = r" ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)"  # not by abbreviation: BST is also Bangladesh's
_YEAR_FIRST = rf"\d{{4}}[-/]\d\d?[-/]\d\d?([T ][\d:.]+({_ZONE})?)?"
_DATE_LIKE = (
    rf"(?i)({_TWO_ORDERS})|\d{{4}}[-/]\d\d?[-/]\d\d?([T ].*)?|\d{{4}}\.\d\d\.\d\d( .*)?"
    rf"|([0-3]?\d[-/][0-3]?\d[-/]\d\d|\d\d-[01]\d-[0-3]\d|[0-3]\d\.[0-3]\d\.\d\d)( .*)?"
    r"|\d\d?/\d\d?/\d{4}( .*)?"
    rf"|\d\d?[-/. ]*{_MONTH}[-/. ]*\d\d.*|{_MONTH}\.? +\d\d?,? \d{{4}}.*"
)
_CLOCK = r"^(?:(-?\d{1,8}) days?,? ?\+?)?(?:(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?$"
_SPACES = " \u00a0\u202f"
_DIGITS = (
    rf"(\p{{Nd}}{{1,3}}([.,'\x{{2019}}{_SPACES}]\p{{Nd}}{{3}})+|\d\d?(,\d\d)+,\d{{3}}|\p{{Nd}}+)"
)
_DECIMALS = r"[.,\x{ff0e}]\p{Nd}+"
_MINUS = "[-+\u2212\u2013]"
_DRESSED = (
    rf"\(?{_MINUS}?(\p{{Sc}} ?)?{_MINUS}?{_DIGITS}({_DECIMALS})?"
    rf"([{_SPACES}]?[%\p{{Sc}}]|[eE][-+]?\d+)?[-)]?"
)
# A whole number after letters is a code, such as N123.
_WITH_UNIT = (
    rf"\D{{1,5}}{_DIGITS}{_DECIMALS}\D?|-?{_DIGITS}({_DECIMALS})?[{_SPACES}]?[\pL°][\pL/²³]*"
)


def _matches(cell: str, pattern: str) -> str:
    quoted = pattern.replace("'", "''")
    return f"regexp_full_match({cell}, '{quoted}')"


def is_marker(cell: str) -> str:
    """Whether it is one of `MARKERS`."""
    return f"(strlen({cell}) <= 4 and lower({cell}) in {MARKERS})"


def number(cell: str, spelling: Spelling) -> str:
    """Its value. `File` allows only marks that are safe to write into a query."""
    decimal, thousands, _ = spelling
    is_plain = f"not contains({cell}, '_')"  # DuckDB would read the code 1_2 as 12
    if thousands:
        mark = f"[{_SPACES if thousands == ' ' else thousands}]"
        grouped = rf"[-+]?\d{{1,3}}({mark}\d{{3}})+({re.escape(decimal)}\d*)?"
        bare = "regexp_replace({}, '{}', '', 'g')".format(cell, mark.replace("'", "''"))
        cell = f"if({_matches(cell, grouped)}, {bare}, {cell})"
    if decimal == ",":
        is_plain, cell = f"{is_plain} and not contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return f"if({is_plain}, try_cast({cell} as double), null)"


def plain_number(cell: str, spelling: Spelling) -> str:
    """Its value, NaN if it is missing, or null if it needs a closer look. It need not be tidy."""
    is_absent = f"{cell} is null" + f" or {cell} in $missing" * bool(spelling.missing)
    may_be_code = f"{cell} < '+' or {cell} between '00' and '0:'"
    return (
        f"case when {is_absent} then 'nan'::double when not ({may_be_code}) then "
        f"coalesce({number(cell, spelling)}, if({is_marker(cell)}, 'nan'::double, null)) end"
    )


def _strptime(cell: str, *formats: str) -> str:
    listed = ", ".join(f"'{date}{clock}'" for date in formats for clock in _CLOCKS)
    return f"epoch_us(try_strptime({cell}, [{listed}]))"


def _date(cell: str) -> str:
    """In a form that shows which number is the month."""
    unspaced = f"regexp_replace({cell}, ' ([-+][0-9:]+)$', '\\1')"
    year_first = f"epoch_us(try_cast({unspaced} as timestamptz))"
    spaced = f"replace(replace({cell}, '-', ' '), ',', '')"
    named = _strptime(spaced, "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
    return (
        f"case when {_matches(cell, _YEAR_FIRST)} then {year_first} "
        f"when {_matches(cell, '[0-9]{4}-.*M')} then {_strptime(cell, '%Y-%m-%d')} "
        f"when {_matches(cell, _NAMED_MONTH)} then {named} end"
    )


def _duration(cell: str) -> str:
    days, hours, minutes, seconds = (
        f"('0' || ltrim(regexp_extract({cell}, '{_CLOCK}', {i}), '-'))::decimal(30, 6)"
        for i in range(1, 5)
    )
    days = f"{days} * if(starts_with({cell}, '-'), -24, 24)"  # as pandas writes them
    total = f"((({days} + {hours}) * 60 + {minutes}) * 60 + {seconds}) * 1000000"
    of_day = f"epoch_us(try_strptime({cell}, ['%I:%M %p', '%I:%M:%S %p'])::time)"
    return (
        f"case when {cell} != '' and {_matches(cell, _CLOCK)} then try_cast({total} as bigint) "
        f"when {_matches(cell, '[0-9:]+ [APap][Mm]')} then {of_day} end"
    )


def readings(cell: str, spelling: Spelling) -> dict[str, str]:
    """By name, every reading of a tidy cell, and every hint of what else it may be."""
    slashed = rf"replace(regexp_replace({cell}, '^(\d+)[-.](\d+)[-.]', '\1/\2/'), ',', '')"
    nanoseconds = rf"rpad(regexp_extract({cell}, ':\d\d\.\d{{6}}(\d{{1,3}})', 1), 3, '0')::int"
    is_long = _matches(cell, r"[-+]?\d{16,}")
    is_rounded = f"try_cast({cell} as double)::hugeint != try_cast({cell} as hugeint)"
    unit = f"regexp_replace({cell}, '[-+0-9.,() ]', '', 'g')"
    return {
        "is_marker": is_marker(cell),
        "number": number(cell, spelling),
        "boolean": f"case lower({cell}) when 'true' then true when 'false' then false end",
        "date": _date(cell),
        DAY_FIRST: f"if({_matches(cell, _TWO_ORDERS)}, {_strptime(slashed, DAY_FIRST)}, null)",
        MONTH_FIRST: f"if({_matches(cell, _TWO_ORDERS)}, {_strptime(slashed, MONTH_FIRST)}, null)",
        "duration": _duration(cell),
        "nanoseconds": f"if(strlen({cell}) > 15 and contains({cell}, ':'), {nanoseconds}, 0)",
        "is_zoned": _matches(cell, rf".*:\d\d(\.\d+)?{_ZONE}"),
        "is_code": _matches(cell, r"0\d+(\.\d+)?"),
        "has_decimals": _matches(cell, r"[-+]?\d*[.,]\d+"),
        "has_lines": f"contains({cell}, chr(10))",
        "is_rounded": f"if({is_long}, coalesce(try({is_rounded}), true), false)",
        "looks_dated": _matches(cell, _DATE_LIKE),
        "looks_numeric": _matches(cell, _DRESSED),
        "looks_coded": _matches(cell, r"[A-Z]{1,2}|[A-Z]?\d+[A-Z]{0,2}|[vV]\d[\d.]*"),
        "looks_unsplit": _matches(cell, r"[^;]*\d;(-?\d|.*;|[^;]+$).*"),
        "unit": f"if({_matches(cell, _WITH_UNIT)}, {unit}, '')",
    }
