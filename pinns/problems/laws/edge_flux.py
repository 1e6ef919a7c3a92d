"""The flux through an edge, from the state just inside it and from what is given there.

Only a wave that enters can carry a condition in, so every edge is a condition on the flux. For a scalar law that is
Godunov's flux. For a system it is f(q) + K m(q, t), where m is the misfit of the conditions, and the gain K turns it
into the waves that enter. The flux drives the misfit of those waves to zero, so a solver may reuse K for a while.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pinns.errors import InputError
from pinns.problems.laws import riemann
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.builtin import Euler, ShallowWater

Outside = Callable[[np.ndarray], np.ndarray]  # times [n] -> the states beyond the edge [variables, n]

SIDES = ("left", "right")
BETWEEN = np.linspace(0, 1, 17)[:, None]  # shares of the way from one state to another
PATH = np.linspace(0, 1, 9) ** 2  # the same, closer near the inside, where a choked flow has its sonic point
LEAST_PRESSURE = 1e-6  # of that outside, for a state that has strayed below zero
STANDING = 0.05  # of the largest speed: a slower wave may be taken as entering or as leaving


class EdgeFlux:
    """States q are [variables, n], at the times t [n]."""

    def __init__(self, balance: Balance, side: int, start: np.ndarray) -> None:
        self.balance, self.side, self.start = balance, side, start[:, None]
        self.x, self.inward = balance.x_range[side], 1 - 2 * side

    @property
    def gain_matters(self) -> bool:
        """Whether a misfit remains, so that a stale gain changes the answer."""
        return False

    def gain(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        """K [variables, conditions, n]."""
        return np.zeros((1, 1, len(t)))

    def flux(self, q: np.ndarray, t: np.ndarray, gain: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def signals(self, t: np.ndarray) -> np.ndarray:
        """What is given, as rows against time."""
        return np.zeros((0, len(t)))

    def expected_states(self, t: np.ndarray) -> np.ndarray:
        """Roughly the states that the edge will bring about."""
        raise NotImplementedError

    def lack(self, q: np.ndarray, t: float) -> str:
        """Words for the conditions that are missing at the state q [variables, 1], if any."""
        return ""

    def surplus(self) -> str:
        """Words for values that are given although no wave carries them in at the start, if any."""
        return ""


class Godunov(EdgeFlux):
    """A scalar law with a given state outside: the least or the largest flux between the two states."""

    def __init__(self, balance: Balance, side: int, start: np.ndarray, outside: Outside, given: bool) -> None:
        super().__init__(balance, side, start)
        self.outside, self.given = outside, given

    def flux(self, q: np.ndarray, t: np.ndarray, gain: np.ndarray) -> np.ndarray:
        step, columns = self.outside(t)[0] - q[0], np.arange(len(t))
        sign = np.copysign(1, step * self.inward)  # the largest flux where the state falls from left to right
        times = np.broadcast_to(t, (len(BETWEEN), len(t))).ravel()
        fluxes = sign * self.balance.flux((q + BETWEEN * step).reshape(1, -1), self.x, times).reshape(-1, len(t))
        # A parabola through the best three finds a sonic point between the samples.
        best = np.minimum(np.maximum(fluxes.argmax(0), 1), len(BETWEEN) - 2)
        before, at, after = fluxes[best - 1, columns], fluxes[best, columns], fluxes[best + 1, columns]
        vertex = best + (after - before) / np.maximum(2 * (2 * at - before - after), 1e-300)
        share = np.minimum(np.maximum(vertex / (len(BETWEEN) - 1), 0), 1)
        return sign * np.maximum(fluxes.max(0), sign * self.balance.flux(q + share * step, self.x, t))

    def signals(self, t: np.ndarray) -> np.ndarray:
        return self.outside(t) if self.given else super().signals(t)

    def expected_states(self, t: np.ndarray) -> np.ndarray:
        return self.outside(t) if self.given else self.start + 0 * t


class Characteristic(EdgeFlux):
    """An edge of a system. Its k conditions act on the k families of waves that point farthest inward."""

    def misfit(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        """[conditions, n]."""
        raise NotImplementedError

    def flux(self, q: np.ndarray, t: np.ndarray, gain: np.ndarray) -> np.ndarray:
        return self.balance.flux(q, self.x, t) + (gain * self.misfit(q, t)).sum(1)

    def gain(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Osher's integral of the entering waves along the step, but a shock enters as a whole or not at all."""
        m, n = q.shape
        q = self.balance.hold(q)
        response, step = self._correction(q, t)
        states = q[:, None] + step[:, None] * ((PATH[1:] + PATH[:-1]) / 2)[:, None]
        speeds, waves = self._waves(states.reshape(m, -1), np.tile(t, len(PATH) - 1))
        speeds, weights = speeds.reshape(-1, n, m), np.diff(PATH)[:, None, None]
        shock = speeds[-1] > speeds[0]
        entering = np.where(shock, (speeds * weights).sum(0) > 0, speeds > 0)
        rates = (self.inward * speeds * entering * weights).reshape(-1, 1, m)
        matrices = ((waves * rates) @ _inverse(waves)).reshape(-1, n, m, m).sum(0)
        return ((self.units * matrices) @ response).transpose(1, 2, 0)

    def expected_states(self, t: np.ndarray) -> np.ndarray:
        q = self.balance.hold(self.start + 0 * t)
        for _ in range(3):
            q = q + self._correction(q, t)[1]
        return np.where(np.isfinite(q).all(0), q, self.start)

    @property
    def units(self) -> np.ndarray:
        """Sizes [variables, 1] of the quantities, in which the eigenvectors are well conditioned."""
        return self.balance.sizes

    def _waves(self, q: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inward speeds [n, families], the largest first, and eigenvectors [n, variables, families] in `units`."""
        matrices = self.balance.jacobians(self.balance.hold(q), self.x, t) * self.units.T / self.units
        speeds, waves = np.linalg.eig(np.nan_to_num(matrices, nan=0, posinf=0, neginf=0))
        order = np.argsort(-self.inward * speeds.real, axis=1)
        rows = np.arange(len(order))[:, None]
        waves = waves.real + waves.imag  # a complex pair still spans its plane
        return self.inward * speeds.real[rows, order], waves.transpose(0, 2, 1)[rows, order].transpose(0, 2, 1)

    def _correction(self, q: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step to meet the conditions: for each unit of misfit [n, variables, conditions], and in all."""
        misfit, slopes = self.balance.linearised(self.misfit, q, t)
        slopes = np.nan_to_num((slopes * self.units).transpose(2, 0, 1), nan=0, posinf=0, neginf=0)
        waves = self._waves(q, t)[1][:, :, : len(misfit)]
        response = -waves @ _inverse(slopes @ waves)
        step = self.units * (response @ misfit.T[:, :, None])[:, :, 0].T
        if self.balance.dry is not None:  # far from the conditions, Newton's step could empty the edge, or flood it
            depth, change = q[self.balance.dry], step[self.balance.dry]
            most = np.where(change < 0, 0.8 * depth, depth + self.units[self.balance.dry])
            step = step * np.minimum(1, most / np.maximum(np.abs(change), 1e-300))
        return response, step


class Reservoir(Characteristic):
    """A whole state lies outside. It acts through as many waves as enter."""

    def __init__(self, balance: Balance, side: int, start: np.ndarray, outside: Outside, given: bool) -> None:
        super().__init__(balance, side, start)
        self.outside, self.given = outside, given

    @property
    def gain_matters(self) -> bool:
        return self.given

    def misfit(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.outside(t) - q

    def signals(self, t: np.ndarray) -> np.ndarray:
        return self.outside(t) if self.given else super().signals(t)

    def expected_states(self, t: np.ndarray) -> np.ndarray:
        return self.outside(t) if self.given else self.start + 0 * t

    def _correction(self, q: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(len(q)) / self.units, self.misfit(q, t)

    def surplus(self) -> str:
        now = np.zeros(1)
        entering = int((self._waves(self.outside(now), now)[0] > 0).sum())
        if not self.given or entering == self.balance.size:
            return ""
        return (
            f"boundary.{SIDES[self.side]} gives {self.balance.size} values, but only {entering} wave(s) enter there: "
            "too many to hold, so they act as a reservoir beyond the edge. To hold a value, give one for each wave"
        )


class SolvedReservoir(Reservoir):
    """Of water or gas: Godunov's flux, by the exact Riemann solver. A gain would leave a layer at a large jump."""

    gain = EdgeFlux.gain

    @property
    def gain_matters(self) -> bool:
        return False

    def flux(self, q: np.ndarray, t: np.ndarray, gain: np.ndarray) -> np.ndarray:
        balance, law, c = self.balance, self.balance.law, self.balance.scope(self.x, t)
        beyond, inside = (law.primitive(balance.hold(state), c) for state in (self.outside(t), q))
        left, right = (inside, beyond) if self.side else (beyond, inside)
        if isinstance(law, Euler):
            inside[2] = np.maximum(inside[2], LEAST_PRESSURE * beyond[2])
            at_edge = riemann.euler(left, right, 0.0, c["gamma"])
        else:
            at_edge = riemann.shallow_water(left, right, 0.0, c["g"])
        return balance.flux(law.conserved(at_edge, c), self.x, t)


class Wall(Characteristic):
    """What a mirror turns round is 0 at the wall, and all else stays inside."""

    def __init__(self, balance: Balance, side: int, start: np.ndarray, parity: np.ndarray) -> None:
        super().__init__(balance, side, start)
        self.odd = parity[:, 0] < 0

    def misfit(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        return q[self.odd]

    def gain(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Rusanov's flux against the mirror image."""
        slowest, fastest = self.balance.speeds(q, self.x, t)
        return -self.inward * np.eye(len(q))[:, self.odd, None] * np.maximum(-slowest, fastest)

    def flux(self, q: np.ndarray, t: np.ndarray, gain: np.ndarray) -> np.ndarray:
        return super().flux(q, t, gain) * self.odd[:, None]

    def expected_states(self, t: np.ndarray) -> np.ndarray:
        return np.where(self.odd[:, None], 0 * t, self.start)


class Conditions(Characteristic):
    """Some of the variables are given, as formulas that may use the others."""

    def __init__(self, balance: Balance, side: int, start: np.ndarray) -> None:
        super().__init__(balance, side, start)
        self.formulas = balance.statement.edges[side].formulas
        self._refuse_a_wrong_count()

    def misfit(self, q: np.ndarray, t: np.ndarray) -> np.ndarray:
        balance, quantities = self.balance, self.balance.statement.quantities
        held = balance.hold(q)
        values = balance.on_arrays.named(held, balance.scope(self.x, t))
        own = [held[quantities.index(name)] if name in quantities else values[name] for name in self.formulas]
        found = np.array([formula(values) for formula in self.formulas.values()])
        # A rating curve has no value for a flow that turns back, so it stays at the end of its range.
        return np.where(np.isfinite(found), found, 0) - own

    def signals(self, t: np.ndarray) -> np.ndarray:
        stirred = self.start + 0.01 * self.units  # a valve shows nothing at rest
        return np.concatenate([self.misfit(state + 0 * t, t) for state in (self.start, stirred)])

    def lack(self, q: np.ndarray, t: float) -> str:
        speeds = self._waves(q, np.array([t]))[0][0]
        entering = int((speeds > STANDING * np.abs(speeds).max()).sum())
        if entering <= len(self.formulas):
            return ""
        return (
            f"boundary.{SIDES[self.side]} gives too few conditions: {entering} waves enter there, "
            f"but it gives only {', '.join(self.formulas)}. Give one value for each wave that enters"
        )

    def _refuse_a_wrong_count(self) -> None:
        label, now = f"boundary.{SIDES[self.side]}", np.zeros(1)
        values = self.balance.on_arrays.named(self.balance.hold(self.start), self.balance.scope(self.x, now))
        for name, formula in self.formulas.items():
            found = formula(values)[0]
            if not np.isfinite(found) or (found < 0 and name in self.balance.law.positive):
                fault = "is negative" if np.isfinite(found) else "is not a finite number"
                raise InputError(f"{label}: {name} = {found:g} at t = 0 {fault}")
        state = self.expected_states(now)
        if lack := self.lack(state, 0.0):
            raise InputError(lack)
        speeds = self._waves(np.c_[state, self.start], np.zeros(2))[0]
        entering = int((speeds > -STANDING * np.abs(speeds).max()).sum(1).max())
        if entering < len(self.formulas):
            raise InputError(
                f"{label} gives too many conditions: {', '.join(self.formulas)}, but {entering} wave(s) enter there. "
                "Give one value for each wave that enters, or `open` where none does"
            )


def make_edge_flux(balance: Balance, side: int, start: np.ndarray, parity: np.ndarray) -> EdgeFlux:
    """`start` is the initial state [variables] at the edge."""
    edge = balance.statement.edges[side]
    if edge.kind == "wall":
        return Wall(balance, side, start, parity)
    if edge.kind == "conditions":
        return Conditions(balance, side, start)
    outside = partial(_inflow, balance, side) if edge.kind == "inflow" else _undisturbed(balance, side, start)
    solved = edge.kind == "inflow" and type(balance.law) in (Euler, ShallowWater)
    kind = Godunov if balance.size == 1 else SolvedReservoir if solved else Reservoir
    return kind(balance, side, start, outside, given=edge.kind == "inflow")


def _inflow(balance: Balance, side: int, t: np.ndarray) -> np.ndarray:
    c = balance.scope(balance.x_range[side], t)
    return balance.law.conserved(balance.statement.edges[side].values(t, c), c)


def _steady(state: np.ndarray, t: np.ndarray) -> np.ndarray:
    return state[:, None] + 0 * t


def _undisturbed(balance: Balance, side: int, start: np.ndarray) -> Outside:
    """Far beyond an open edge only the source changes the data."""
    if not balance.sourced:
        return partial(_steady, start)
    from scipy.integrate import solve_ivp

    far = np.array([balance.x_range[side] + (2 * side - 1) * balance.length])

    def rate(t: float, q: np.ndarray) -> np.ndarray:
        found = np.zeros(len(q))
        found[balance.sourced] = balance.source(q[:, None], far, t)[:, 0]
        return np.nan_to_num(found, nan=0, posinf=0, neginf=0)

    precision = {"rtol": 1e-8, "atol": 1e-9 * balance.sizes[:, 0], "max_step": balance.t_end / 64}
    return solve_ivp(rate, (0, balance.t_end), start, "LSODA", dense_output=True, **precision).sol


def _inverse(matrices: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:  # as on a dry bed, where the waves fall together
        return np.linalg.pinv(matrices)
