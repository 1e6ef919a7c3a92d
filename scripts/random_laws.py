"""Seeded random problems over all the built-in laws, with random pieces, edges, sources and units.

Each is drawn in units in which the domain, the state and the wave speed are about 1, and then given units of its own.
"""

from typing import Any

import numpy as np

LAWS = ("burgers", "traffic", "buckley_leverett", "shallow_water", "euler")


def random_problem(seed: int) -> dict[str, Any]:
    """The arguments of a ShockPINN."""
    return _Draw(seed).problem()


class _Draw:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.law = LAWS[seed % len(LAWS)]
        self.length, self.speed, self.size = 10 ** self.random.uniform([-2, -2, -2], [4, 2, 3])
        self.low = self.length * self.random.choice([0, -0.5, 3])
        if self.law == "buckley_leverett":  # it has no constant for its speed or its size
            self.speed, self.size = 1.0, 1.0
        if self.law == "burgers":
            self.size = self.speed
        self.crossing = self.length / self.speed
        self.t_end = self.crossing * self.uniform(0.1, 0.6 if self.law in ("euler", "shallow_water") else 1.2)
        self.x, self.t = f"((x - ({self.low:.17g}))/{self.length:.17g})", f"(t/{self.t_end:.17g})"

    def uniform(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def bounds(self) -> dict[str, tuple[float, float, float]]:
        """For each variable its least and largest value, and its unit."""
        return {
            "burgers": {"u": (-1, 1, self.size)},
            "traffic": {"rho": (0, 1, self.size)},
            "buckley_leverett": {"u": (0, 1, 1)},
            "shallow_water": {"h": (0.2, 2, self.size), "u": (-0.5, 0.5, self.speed)},
            "euler": {
                "rho": (0.2, 2, self.size),
                "u": (-0.6, 0.6, self.speed),
                "p": (0.1, 2, self.size * self.speed**2),
            },
        }[self.law]

    def bell(self, along: str) -> str:
        return f"exp(-(({along} - {self.uniform(0.2, 0.8):.3f})/{self.uniform(0.03, 0.15):.3f})**2)"

    def value(self, name: str, along: str, varies: float) -> float | str:
        """A number, or a formula along x or t that stays within the variable's bounds."""
        low, high, unit = self.bounds()[name]
        first, second = self.uniform(low, high) * unit, self.uniform(low, high) * unit
        return self.blend(first, second, along) if self.chance(varies) else first

    def blend(self, first: float, second: float, along: str) -> str:
        wave = f"sin({self.uniform(1, 8):.3f}*{along} + {self.uniform(0, 3):.3f})**2"
        step = f"({along} > {self.uniform(0.2, 0.8):.3f})"
        return f"{first:.6g} + ({second - first:.6g})*{self.random.choice([wave, step, self.bell(along)])}"

    def problem(self) -> dict[str, Any]:
        breaks = np.sort(self.random.uniform(0.1, 0.9, self.random.integers(0, 4)))
        varies = 0.25 if len(breaks) else 0.8
        initial = {name: [self.value(name, self.x, varies) for _ in range(len(breaks) + 1)] for name in self.bounds()}
        found = {
            "law": self.law,
            "x_range": [float(self.low), float(self.low + self.length)],
            "t_end": float(self.t_end),
            "breaks": (self.low + self.length * breaks).tolist(),
            "initial": initial,
            "constants": {name: float(value) for name, value in self.constants().items()},
            "boundary": "periodic" if self.chance(0.2) else {"left": self.edge(1), "right": self.edge(-1)},
        }
        if self.chance(0.4):
            self.add_source(found)
        return found

    def constants(self) -> dict[str, float]:
        return {
            "burgers": {},
            "traffic": {"vmax": self.speed, "rho_max": self.size},
            "buckley_leverett": {"mobility_ratio": self.uniform(0.2, 2)},
            "shallow_water": {"g": self.speed**2 / self.size},
            "euler": {"gamma": self.uniform(1.2, 5 / 3)},
        }[self.law]

    def edge(self, inward: int) -> Any:
        kinds = ["open", "state"] + (["wall", "part"] if len(self.bounds()) > 1 else ["state"])
        kind = self.random.choice(kinds)
        if kind == "state":
            return {name: self.value(name, self.t, 0.5 / len(self.bounds())) for name in self.bounds()}
        if kind == "part" and self.law == "shallow_water":
            flow = inward * self.size * self.speed
            discharge = {"q": self.blend(flow * self.uniform(-0.05, 0.15), flow * self.uniform(-0.05, 0.15), self.t)}
            depth = {"h": self.blend(self.size * self.uniform(0.3, 0.7), self.size * self.uniform(0.3, 0.7), self.t)}
            weir = {"q": f"{-flow * self.uniform(0.1, 0.5):.6g}*(h/{self.size:.6g})**1.5"}
            return [discharge, depth, weir][self.random.integers(3)]
        if kind == "part":  # suction, through which one wave enters
            return {"u": self.blend(*(-inward * self.speed * self.random.uniform(0.02, 0.4, 2)), self.t)}
        return str(kind)

    def add_source(self, found: dict[str, Any]) -> None:
        bell, rate = self.bell(self.x), self.uniform(0.3, 3) / self.crossing
        kinked = f"max(0, 1 - abs({self.x} - {self.uniform(0.3, 0.7):.3f})/{self.uniform(0.05, 0.25):.3f})"
        shape = self.random.choice([bell, kinked])
        if self.law == "shallow_water":
            found["functions"] = {"bed": f"{self.size * self.uniform(-0.2, 0.2):.6g}*{shape}"}
            if self.chance(0.5):
                found["constants"]["manning"] = float((rate * self.size ** (7 / 3) / self.speed**3) ** 0.5)
        elif self.law == "euler" and self.chance(0.6):
            found["functions"] = {"area": f"1 + ({self.uniform(-0.5, 1):.3f})*{shape}"}
        elif self.law == "euler":
            found["source"] = {"momentum": f"-{rate:.6g}*rho*u"}
        else:  # toward a value within the bounds: everywhere, on one stretch, or for a while
            ((name, (low, high, unit)),) = self.bounds().items()
            stretch = f"3*(abs({self.x} - {self.uniform(0.2, 0.8):.3f}) < {self.uniform(0.01, 0.1):.3f})"
            where = self.random.choice(["1", shape, stretch, self.bell(self.t)])
            found["source"] = {name: f"{rate:.6g}*{where}*({self.uniform(low, high) * unit:.6g} - {name})"}
