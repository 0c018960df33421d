"""Text and numbers as they are printed."""


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot drive the terminal."""
    words = str(text)
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)


def counted(count: int, one: str, many: str) -> str:
    """A number with its noun."""
    return f"{count:,} {one if count == 1 else many}"


def rounded_words(value: float, digits: int = 4) -> str:
    """With so many significant digits."""
    return number_words(float(f"{value:.{digits}g}"))


def number_words(value: float) -> str:
    """All its digits, and no more."""
    return repr(float(value)).removesuffix(".0")
