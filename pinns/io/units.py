"""Units as people write them. Every conversion goes through here, to Pint, which is imported only when needed."""

import math
import re
from functools import cache
from typing import Any

from pinns.errors import InputError

# Pint works out the arithmetic in a unit, so only short texts with one-digit powers get that far.
_PLAUSIBLE = re.compile(r"(?!.*\d\d)(?!.*\d\W+\d)[\w°%/*^·. -]{1,40}")
_MORE_UNITS = (
    "vehicle = 1 = veh = car = pcu",
    "lane = 1 = ln",
    "kmh = km / h = kmph",
    "cfs = ft ** 3 / s",
    "cumec = m ** 3 / s",
    "masl = m",
)


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    for definition in _MORE_UNITS:
        registry.define(definition)
    return registry


@cache
def _readings(text: str) -> list[Any]:
    """The units that `text` may mean. In a heading in capitals, H is an hour before it is a henry."""
    if not _PLAUSIBLE.fullmatch(text):
        return []
    spelt = re.sub(r"(?<=[a-zA-Z])(-?\d)", r"**\1", re.sub(r"_per_|_", "/", text))  # m3/s, m s-1, km_h
    found = []
    for spelling in (spelt.lower(), spelt) if spelt.isupper() else (spelt, spelt.lower()):
        try:
            found.append(_registry().Unit(spelling))
        except Exception:  # Pint's parser raises errors of many kinds
            continue
    return found


def is_unit(text: str) -> bool:
    return bool(_readings(text))


def is_si(text: str, like: str | None = None) -> bool:
    """Whether numbers in this unit are the same as in metres, kilograms, seconds and kelvin."""
    readings = [unit for unit in _readings(text) if not like or unit.is_compatible_with(like)]
    return any(math.isclose(_registry().Quantity(1.0, unit).to_base_units().magnitude, 1) for unit in readings)


def convert(values: Any, given: str, wanted: str, what: str) -> Any:
    """`values` in the unit `wanted`. `what` says in a message whose unit `given` is."""
    if given == wanted:
        return values
    for source in _readings(given):
        for target in _readings(wanted):
            if source.is_compatible_with(target):
                return _registry().Quantity(values, source).to(target).magnitude
    if not is_unit(given):
        raise InputError(f"{what}: unknown unit {given!r}; write one like {wanted}")
    raise InputError(f"{what}: the unit {given!r} cannot be converted to {wanted}")
