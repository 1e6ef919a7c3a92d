"""Lifts, launches and brakes: stretches of track that steer the train toward a speed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch

from pinns import limits
from pinns.errors import number, one_of, require
from pinns.numerics.formula import Formula

KEYS = {
    "lift": ("start", "end", "speed"),
    "launch": ("start", "end", "speed", "force"),
    "brake": ("start", "end", "speed", "force"),
}


class Setting:
    """A number, or a formula in the constants."""

    def __init__(self, given: object, names: Sequence[str], label: str) -> None:
        self.given = given if isinstance(given, str) else number(label, given)
        self.formula = Formula(self.given, names, label)

    def __call__(self, c: Mapping[str, Any]) -> Any:
        """A tensor if a constant is one, and otherwise a float."""
        if not isinstance(self.given, str):
            return self.given
        if self.given in self.formula.names:
            return c[self.given]
        tensors = [c[name] for name in self.formula.names if isinstance(c[name], torch.Tensor)]
        if not tensors:
            return float(self.formula(c))
        return self.formula({name: c[name] + torch.zeros_like(tensors[0]) for name in self.formula.names})


@dataclass(frozen=True)
class Section:
    """A stretch of a ride's track that acts on the train while its middle is there.

    Args:
        kind: lift, launch or brake.
        start: Where it begins, in metres along the track from u = 0.
        end: Where it ends.
        speed: The speed in m/s toward which it steers: a number, or a formula in the constants.
        force: The most that a launch or a brake exerts, in g: a number, or a formula. A lift has none.
    """

    label: str
    kind: str
    start: float
    end: float
    speed: Setting
    force: Setting | None  # in g; a lift has whatever force it takes

    def push(self, direction: float) -> float:
        """The sign of its force on a train that moves in this direction."""
        return -direction if self.kind == "brake" else 1.0

    def shortfall(self, v: Any, direction: float, c: Mapping[str, Any]) -> Any:
        """How far the train is from the section's speed, on the side on which the section acts."""
        if self.kind == "brake":
            return direction * v - self.speed(c)
        return self.speed(c) - v

    def strongest(self, c: Mapping[str, Any]) -> Any:
        """Its largest force per mass."""
        return float("inf") if self.force is None else self.force(c) * c["g"]


def read_sections(
    given: Sequence[Mapping[str, Any]], length: float, settings: Sequence[Mapping[str, float]], names: Collection[str]
) -> list[Section]:
    """In their order along the track. They must make sense for the constants in each of `settings`."""
    require(len(given) <= limits.PIECES, f"there are more than {limits.PIECES} sections")
    sections = sorted(
        (_read(k, each, settings, list(names)) for k, each in enumerate(given, 1)), key=lambda each: each.start
    )
    for section in sections:
        require(
            section.start >= 0 and section.end <= length * (1 + 1e-6),  # a length is known only as it is printed
            f"{section.label} lies off the track, which runs from 0 to {length:.7g} m",
        )
    for first, second in pairwise(sections):
        require(first.end <= second.start, f"{first.label} and {second.label} overlap")
    return sections


def _read(index: int, given: Mapping[str, Any], settings: Sequence[Mapping[str, float]], names: list[str]) -> Section:
    label = f"section {index}"
    require(isinstance(given, Mapping) and "kind" in given, f"{label} needs a kind: lift, launch or brake")
    kind = given["kind"]
    one_of(f"kind of {label}:", kind, KEYS)
    for key in given:
        one_of(f"key in {label} ({kind}):", key, ["kind", *KEYS[kind]])
    for key in KEYS[kind]:
        require(given.get(key) is not None, f"{label} ({kind}) has no {key}")
    found = {key: Setting(given[key], names, f"{key} of {label}") for key in KEYS[kind]}
    for key in ("start", "end"):
        require(len({found[key](c) for c in settings}) == 1, f"the {key} of {label} cannot be unknown or range")
    start, end = found["start"](settings[0]), found["end"](settings[0])
    label = f"{label} ({kind} from {start:g} to {end:g} m)"
    require(start < end, f"{label} must end after it starts")
    for c in settings:
        number(f"the speed of {label}", found["speed"](c), above=None if kind == "brake" else 0, at_least=0)
        if "force" in found:
            number(f"the force of {label}", found["force"](c), above=0)
    return Section(label, kind, start, end, found["speed"], found.get("force"))
