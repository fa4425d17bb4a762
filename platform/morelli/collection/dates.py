"""Dates as cataloguers write them, and the half-century that each falls in."""

import re
import unicodedata
from functools import lru_cache

Years = tuple[int, int]  # first and last; years before Christ are negative

SPAN = 50
CLOSE_ENOUGH = 20  # a range this short takes the timeframe of its middle; a longer one must lie mostly in one
_ORDINALS = [
    "first",
    "second",
    "third",
    "fourth",
    "fifth",
    "sixth",
    "seventh",
    "eighth",
    "ninth",
    "tenth",
    "eleventh",
    "twelfth",
    "thirteenth",
    "fourteenth",
    "fifteenth",
    "sixteenth",
    "seventeenth",
    "eighteenth",
    "nineteenth",
    "twentieth",
    "twenty-first",
]
_ORDINAL_WORD = re.compile(rf"\b(?:{'|'.join(reversed(_ORDINALS))})\b")
_PARTS = {  # of a decade or a century, in percent
    **dict.fromkeys(("early", "beginning", "start"), (0, 33)),
    **dict.fromkeys(("mid", "middle"), (33, 67)),
    **dict.fromkeys(("late", "end"), (67, 100)),
    "1 half": (0, 50),
    "2 half": (50, 100),
    "last half": (50, 100),
    "1 third": (0, 33),
    "2 third": (33, 67),
    "last third": (67, 100),
    **{f"{quarter + 1} quarter": (25 * quarter, 25 * quarter + 25) for quarter in range(4)},
    "last quarter": (75, 100),
}
_PART = r"early|beginning|start|middle|mid|late|end|(?:[1-4](?:st|nd|rd|th)|last) (?:half|quarter|third)"
_MOMENT = re.compile(
    rf"(?:(?P<part>{_PART})(?: of)?(?: the)?[ -]*)?"
    r"(?<!\d)(?P<number>\d{1,4})(?!\d)(?:(?P<ordinal>st|nd|rd|th)\b|(?P<decade>(?<=0)'?s)\b)?"
    r"(?P<century>[ -]*(?:centur(?:y|ies)|cent\b|c\b(?!\.? ?\d)))?\.?"
    r"(?: ?(?P<era>b\.? ?c|a\.? ?d|c\.?e)(?:\.?e)?\b\.?)?"
)
_JOINER = re.compile(r"\s*(?:-|/|to|or|and|until)\s*(?:c\.?|ca\.?|circa|about|a\.? ?d\.?|\?)?\s*")
_UNDATED = re.compile(
    r"(?:n\. ?d\b|undated|no date|date (?:not known|unknown)).*\b(?:acq|acc|purch|bought|gift|given|beq)"
)
_NUMBERING = re.compile(r"\b(?:plate|pl|no|nr|number|folio|fol|page|p|vol|cat)\b\.? ?\d+")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CALENDAR_DATES = [
    re.compile(r"\b(\d{4})([-/.])\d{1,2}\2\d{1,2}(?!\d)(?:[t ]\d\d:\S*)?"),
    re.compile(r"\b\d{1,2}[-/.]\d{1,2}[-/.](\d{4})\b"),
    re.compile(rf"\b(?:{_DAY}[ -])?{_MONTH}(?: {_DAY})?,?[ -](\d{{4}})\b"),
]


@lru_cache(maxsize=2**16)
def parse_years(date: str) -> Years | None:
    """The years of the first date in a text: "1828, exhibited 1830" is 1828. None if it has none that is certain."""
    text = _normalised(date)
    if _UNDATED.match(text):  # a year after that is of something else, such as the purchase
        return None
    moments = list(_MOMENT.finditer(text))
    for first, second in zip(moments, [*moments[1:], None], strict=False):
        last = second if second and _JOINER.fullmatch(text[first.end() : second.start()]) else None
        years = _years(first, last, text[: first.start()])
        if years:
            return years
    return None


def timeframe(date: str) -> str | None:
    """The half-century of a date, as SemArt writes it ("1501-1550"). None if the date could as well be in another."""
    years = parse_years(date)
    if years is None:
        return None
    first, last = years
    middle = (first + last) // 2
    start = (abs(middle) - 1) // SPAN * SPAN + 1
    low, high = (start, start + SPAN - 1) if middle > 0 else (-start - SPAN + 1, -start)
    inside = min(last, high) - max(first, low) + 1
    if not middle or (last - first > CLOSE_ENOUGH and inside < (last - first + 1) * 2 / 3):
        return None
    return f"{low:04}-{high:04}" if middle > 0 else f"{-low}-{-high} BC"


def is_half_century(label: str) -> bool:
    return timeframe(label) == label


def _normalised(date: str) -> str:
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", date[:200]).casefold().replace("’", "'"))
    text = re.sub(r"[\[\]()?]|\ba\.? ?h\.? ?\d+(?:-\d+)?/?|\d+ ?a\.? ?h\b\.?/?", "", " ".join(text.split()))  # Hijri
    text = _ORDINAL_WORD.sub(lambda word: f"{_ORDINALS.index(word[0]) + 1}th", text)
    text = re.sub(r"(?<=th )3th|(?<=last )3th", "third", text)  # the last third, not the third of something
    text = re.sub(r"\b(1[0-9]{2}|20[0-9])-(?![ \w])", r"\g<1>0s", _NUMBERING.sub("", text))  # a library's [185-]
    for pattern in _CALENDAR_DATES:
        text = pattern.sub(r"\1", text)
    return re.sub(r"\b(\d{1,2}),(\d{3})\b", r"\1\2", text)


def _years(first: re.Match[str], last: re.Match[str] | None, before: str) -> Years | None:
    end = last or first
    centuries = bool(first["century"] or (first["ordinal"] and end["century"]))
    era = first["era"] or end["era"] or ("ad" if re.search(r"\ba\.? ?d\.? ?$", before) else "")
    if not (centuries or era or (len(first["number"]) >= 3 and not first["ordinal"])):
        return None  # a day, an edition or a two-digit year
    start = _span(first, first["number"], centuries, era.startswith("b"))
    if last is None:
        if re.search(r"\b(?:before|by)\s*$", before):
            start = (start[0] - 10, start[0] - 1)
        elif re.search(r"\bafter\s*$", before):
            start = (start[1] + 1, start[1] + 10)
        return start if start[0] <= 2100 else None
    number, before_christ = last["number"], (last["era"] or "").startswith("b")
    if not (era or last["century"]) and len(number) < len(first["number"]):  # 1886-7, 1798-02
        whole = int(first["number"][: -len(number)] + number)
        if whole < int(first["number"]):
            is_month = len(number) == 2 and int(number) <= 12 and int(first["number"]) % 100 < 90
            whole = int(first["number"]) if is_month else whole + 10 ** len(number)
        number = str(whole)
    stop = _span(last, number, bool(last["century"]), before_christ)
    return (start[0], stop[1]) if start[0] <= stop[1] <= 2100 else None


def _span(moment: re.Match[str], number: str, century: bool, before_christ: bool) -> Years:
    value = int(number)
    if century:
        first, length = 100 * value - 99, 100
    elif moment["decade"]:
        first, length = value, 100 if value % 100 == 0 and value < 2000 else 10  # "1800s" can mean the century
    else:
        first, length = value, 1
    if before_christ:
        first = -(first + length - 1)
    low, high = _PARTS.get(re.sub(r"(?<=\d)\w\w", "", moment["part"] or ""), (0, 100))
    return first + length * low // 100, first + max(length * low // 100, length * high // 100 - 1)
