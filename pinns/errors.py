"""The faults that a user can cause or mend. Their messages name the cause; the CLI shows no traceback for them."""

import difflib
import math
from collections.abc import Iterable
from numbers import Real

from pinns import limits


class InputError(ValueError):
    """A setting, formula or file that cannot be used."""


class FitError(RuntimeError):
    """A fit that did not end `ok`, or could not be saved."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def number(name: str, value: object, above: float | None = None, at_least: float | None = None) -> float:
    """`value` as a finite float within its bound."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    found = float(value)
    require(above is None or found > above, f"{name} must be above {above}, not {found:g}")
    require(at_least is None or found >= at_least, f"{name} must be at least {at_least}, not {found:g}")
    return found


def duration(name: str, value: object) -> float:
    """A time above zero, and so far from float64's own limits that its powers are numbers too."""
    found, (least, most) = number(name, value, above=0), limits.TIMES
    require(least <= found <= most, f"{name} must be from {least:g} to {most:g}, not {found:g}; use other units")
    return found


def count(name: str, value: object, most: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return value


def interval(name: str, ends: Iterable[float]) -> tuple[float, float]:
    values = [number(name, end) for end in ends] if isinstance(ends, Iterable) else []
    require(len(values) == 2, f"{name} must be [low, high], not {ends!r}")
    require(values[0] < values[1], f"{name} is empty: {values[0]:g} is not below {values[1]:g}")
    return values[0], values[1]


def one_of(what: str, value: object, choices: Iterable[str]) -> None:
    known = list(choices)
    if value not in known:
        close = difflib.get_close_matches(str(value).lower(), known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"unknown {what} {value!r}; choose from {', '.join(known) or '(none)'}.{hint}")
