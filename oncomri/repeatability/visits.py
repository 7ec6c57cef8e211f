"""The order in time of visits, from their names. An order that the names leave open is never guessed."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, cmp_to_key

from oncomri.errors import InputError
from oncomri.wording import listed

_BASELINE = 0
STAGES = {
    "screening": -1,
    "baseline|base|bl|pre|before|initial|first|1st": _BASELINE,
    "re[ _-]?test|repeat|re[ _-]?scan|second|2nd": 1,
    "during|mid|interim|third|3rd": 2,
    "post|after|follow[ _-]?up|fu": 3,
    # Last, so that "re-test" and "post test" are not taken for it.
    "test|scan": _BASELINE,
}
TREATMENT = "(?:[ _-]?(?:treatment|therapy|tx|rt|op))?"
_DAYS = {
    "h": 1 / 24,
    "hour": 1 / 24,
    "d": 1,
    "day": 1,
    "w": 7,
    "wk": 7,
    "week": 7,
    "month": 30.4,
    "year": 365,
}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y%m%d", "%d%m%Y", "%m%d%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%b %Y", "%B %Y", "%Y %m"),
)
_CLOCK = re.compile(r"[ t](\d\d?):(\d\d)(?::(\d\d))?[\d.:+z-]* ?([ap]m)?$")
_DATE_LIKE = re.compile(r"\d{8}|\d+([-/. ])\d+\1\d+")


class VisitOrder:
    """Sorts any of the `names`. All of them together say whether a date's day or its month comes first."""

    def __init__(self, names: Iterable[str], source: str, remedy: str) -> None:
        self._source, self._remedy = source, remedy
        names = set(names)
        dates = [name for name in names if any(_date(name, form) for form in _DATE_FORMATS)]
        self._formats = [form for form in _DATE_FORMATS if all(_date(name, form) for name in dates)]
        if "%Y%m%d" in self._formats:
            self._formats = ["%Y%m%d"]

    def sorted(self, names: Iterable[str]) -> list[str]:
        return sorted(dict.fromkeys(names), key=cmp_to_key(self._compare))

    def _compare(self, one: str, other: str) -> int:
        dates = [(_date(one, form), _date(other, form)) for form in self._formats]
        signs = {_sign(a, b) for a, b in dates if a and b}
        if not signs and not any(_DATE_LIKE.search(name) for name in (one, other)):
            signs = {_compare_words(one, other)}
        if signs not in ({1}, {-1}):
            raise InputError(
                f"{self._source}: it is not clear which of {listed(sorted((one, other)))} came first. "
                f"Use 1 and 2, or dates such as 2024-01-31{self._remedy}."
            )
        return signs.pop()


@cache
def _date(name: str, form: str) -> tuple[float, ...] | None:
    text = name.casefold()
    seconds = 0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        text, seconds = text[: clock.start()], 3600 * hour + 60 * int(clock[2]) + int(clock[3] or 0)
    if len(text) < 6 or (text.isdigit() and len(text) != 8):
        return None
    try:
        date = datetime.strptime(" ".join(re.findall(r"[^\W_]+", text)), form)
    except ValueError:
        return None
    return (date.toordinal(), seconds) if 1950 < date.year < 2200 else None


def _compare_words(one: str, other: str) -> int:
    """−1 if `one` is the earlier, 1 if it is the later, and 0 if the words do not say."""
    (stage, stem, numbers), (other_stage, other_stem, other_numbers) = _parts(one), _parts(other)
    if (stage, stem) == (other_stage, other_stem):
        counts_back = stem == "days" and stage == _BASELINE
        return 0 if counts_back or not (numbers and other_numbers) else _sign(numbers, other_numbers)
    if stage is not None and other_stage is not None:
        return _sign([stage], [other_stage])
    if stage is None and other_stage is None:
        return 0
    if stage is None:
        return -_compare_words(other, one)
    # One name gives a stage, and the other only a number, as in "Baseline" and "Week 6".
    if other_numbers and stage <= _BASELINE and other_numbers[0] > (0 if other_stem == "days" else 1):
        return -1
    return 1 if other_numbers == [0] and stage > _BASELINE else 0


@cache
def _parts(name: str) -> tuple[int | None, str, list[float]]:
    """The stage that a name gives, its other words and its numbers. Time spans become days."""
    text = name.casefold().replace("−", "-").replace("_", " ")
    stage = None
    for words, rank in STAGES.items():
        rest, found = re.subn(rf"(?<![a-z])(?:{words}){TREATMENT}(?![a-z])", "#", text)
        if found and (words != "test|scan" or not re.search(r"\d", text)):
            text, stage = rest, rank
            break
    text = re.sub(r"\b(i+|iv)$", lambda found: _ROMAN.get(found[1], found[1]), text)
    text = re.sub(r"\b[abc]$", lambda found: str(ord(found[0]) - ord("a") + 1), text)
    words_left = re.findall(r"[^\W\d]+", text)
    spans = [_DAYS[unit] for word in words_left if (unit := word.removesuffix("s")) in _DAYS]
    # The dash in "Visit-2" is a hyphen. In "Day-7" it may be a minus, so that name gives no number.
    if spans and re.search(r"[a-z]-\d", text):
        return stage, "", []
    numbers = [float(n.replace(",", ".")) for n in re.findall(r"(?:(?<![\w#])-)?\d+(?:[.,]\d+)?", text)]
    if len(spans) == len(numbers) == 1:
        return stage, "days", [numbers[0] * spans[0]]
    return stage, " ".join(words_left), numbers


def _sign(one: Sequence[float], other: Sequence[float]) -> int:
    return (list(one) > list(other)) - (list(one) < list(other))
