"""The LightningModule for initial-value problems y' = rates(t, y).

Time is covered by windows. Each has a small network, starts exactly where the last one ended, and is frozen
once it is good. A window is plain data in `progress.windows`; the last one is in training. In the classic
form there is one window, whose end moves out.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns.errors import number, one_of, require
from pinns.models.engine import PINN
from pinns.numerics.jets import Jet
from pinns.numerics.networks import MLP
from pinns.numerics.piecewise import by_window
from pinns.problems.constants import Bounds, Named
from pinns.training.phases import PhaseSettings

Window = dict[str, Any]


class ODEPINN(PINN):
    """Subclass this with `rates`. The check, by DOP853 on the same rates, comes with it.

    Args:
        start: Each variable with its value at t = 0, or with the name of the constant that holds it.
        t_end: The last time.
        scales: The usual size of each variable's rate of change.
        pace: A time in which the solution changes notably. By default t_end / 16.
        constants: Named numbers that the rates use.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of t and some of the variables.
        ranges: Constants to solve for all at once, each with its [low, high].
        form: windows, or classic for one network over an expanding interval.
        initial_condition: hard, or soft for a penalty (classic form only).
        start_weights: The weight of each variable's penalty, if it is soft.
        width: Units in each hidden layer. By default it follows from the problem.
        depth: Hidden layers. By default it follows from the problem.
        phases: The optimisers of each stage, in order.
        tolerance: The largest relative L2 error with which a fit ends `ok`.
    """

    scales: Tensor

    def __init__(
        self,
        start: Mapping[str, float | str],
        t_end: float,
        scales: Sequence[float] | None = None,
        pace: float | None = None,
        constants: Mapping[str, float] | None = None,
        unknown: Bounds | None = None,
        measurements: str | None = None,
        ranges: Bounds | None = None,
        form: str = "windows",
        initial_condition: str = "hard",
        start_weights: Sequence[float] | None = None,
        width: int | None = None,
        depth: int | None = None,
        phases: PhaseSettings | None = None,
        tolerance: float = 1e-3,
    ) -> None:
        self.t_end = number("t_end", t_end, above=0)
        one_of("form", form, ["windows", "classic"])
        one_of("initial_condition", initial_condition, ["hard", "soft"])
        require(initial_condition == "hard" or form == "classic", "initial_condition: soft needs form: classic")
        # A frozen window would be wrong as soon as an unknown constant moved.
        self.marches, self.classic = form == "windows" and not unknown, form == "classic"
        # A plain window is nearly a linear fit: one wide layer and almost no damping solve it in a few steps.
        plain = not (self.classic or ranges)
        self.first_damping = 1e-13 if plain else self.first_damping
        self.prefers_cpu = not ranges
        if phases is None:
            steps, round_ = 24 if plain and not unknown else 150, 4 if unknown else 12
            phases = [{"optimizer": "gauss_newton", "steps": steps, "redraw": round_, "round": round_}]
        super().__init__(
            {"t": (0, self.t_end)}, list(start), constants, unknown, measurements, ranges, phases, tolerance
        )
        self.start, self.soft, size = dict(start), initial_condition == "soft", len(start)
        self.pace = number("pace", pace or self.t_end / 16, above=0)
        scales, start_weights = ([1.0] * size if given is None else list(given) for given in (scales, start_weights))
        require(len(scales) == len(start_weights) == size, "scales and start_weights need one number for each variable")
        self.start_weights = [number("the weight of a start", w, above=0) for w in start_weights]
        self.register_buffer("scales", torch.tensor(scales, dtype=torch.float64)[:, None], False)
        self._shape, self._given = (1 + (len(ranges) + size if ranges else 0), size), (width, depth)
        self.set_scales(self.scales[:, 0].tolist(), self.pace)

    def set_scales(self, scales: Sequence[float], pace: float) -> None:
        """Set the scales, and make the network that suits them."""
        self.scales, self.pace = self.scales.new_tensor(scales)[:, None], pace
        if self.classic or self.constants.ranges:
            usual = (32, 3) if self.classic else (20, 2)
        else:
            usual = (48 if self.marches else min(48 + round(24 * self.t_end / pace), 600), 1)
        width, depth = (own if own is not None else each for own, each in zip(self._given, usual, strict=True))
        self.net = MLP(*self._shape, width, depth, gain=max(width / 10, 2) if depth == 1 else 4 if self.classic else 2)

    # What a problem defines.

    def rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        """dy/dt [variables, n]."""
        raise NotImplementedError

    def guards(self, y: Tensor) -> dict[str, Tensor]:
        """Events, each as a function [n] that turns negative when it happens. A window ends at an event."""
        return {}

    def launch(self, window: Window, event: str | None) -> str | None:
        """Prepare a new window after an event, or name the outcome with which the motion is over."""
        return event

    # The solution.

    @property
    def window(self) -> Window:
        return self.progress.windows[-1]

    @property
    def trained_window(self) -> Window:
        """The current window; once the motion is over, the last one in which there was any."""
        return next((each for each in reversed(self.progress.windows) if each["end"] > each["start"]), self.window)

    @property
    def outcome(self) -> str | None:
        """The event with which the motion ended, if it did."""
        return self.window.get("outcome") if self.progress.windows else None

    def is_complete(self) -> bool:
        return bool(self.outcome) or super().is_complete()

    def first_state(self, points: Tensor) -> Tensor:
        c, zero = self.constants(points), torch.zeros_like(points[0])
        return torch.stack([zero + (c[value] if isinstance(value, str) else value) for value in self.start.values()])

    def trajectory(self, window: Window, t: Jet, origin: Tensor, points: Tensor) -> Jet:
        """y in a window that starts from `origin` [variables, n or 1]."""
        elapsed, given = t - window["start"], {key: window[key].to(points) for key in ("state", "rate", "spread")}
        inputs = [elapsed * (2 / window["span"]) - 1.0]
        if self.constants.ranges:
            inputs.append(
                t.constant(torch.cat([self.constants.features(points), (origin - given["state"]) / given["spread"]]))
            )
        out = self.net(*inputs, weights=window["weights"].to(points) if "weights" in window else None) * self.scales
        if self.soft:
            return out * self.pace + origin
        if self.classic:
            return (1.0 - (elapsed * (-1 / self.pace)).exp()) * out * self.pace + origin
        return elapsed * (out + given["rate"]) + origin

    def state(self, points: Tensor) -> Tensor:
        """y [variables, n] at points [t, then ranging constants; n]."""
        windows = self.progress.windows

        def within(k: int, points: Tensor, origin: Tensor | None = None) -> Tensor:
            t = Jet(points[:1].clamp(windows[k]["start"], windows[k]["end"] or None))
            origin = windows[k]["state"].to(points) if origin is None else origin
            return self.trajectory(windows[k], t, origin, points).value

        if not (self.constants.ranges or self.constants.unknown):
            return by_window([window["end"] for window in windows], within, points)
        y = self.first_state(points)
        for k in range(len(windows)):  # each start depends on the constants, so pass through all windows
            y = within(k, points, y)
        return y

    def forward(self, points: Tensor) -> Tensor:
        return self.state(points)

    def with_origin(self, points: Tensor) -> Tensor:
        """Training points: below t go the rows of the window's start state, where that differs between them."""
        if not self.constants.ranges:
            return points
        origin = self.state(torch.cat([torch.full_like(points[:1], self.window["start"]), points[1:]]))
        return torch.cat([points[:1], self.first_state(points) if self.soft else origin, points[1:]])

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        window = self.trained_window
        origin = window["state"].to(points)
        if self.constants.ranges or self.constants.unknown:
            origin = points[1 : 1 + len(origin)] if self.constants.ranges else self.first_state(points)
        (t,) = Jet.variables(points[:1])
        y = self.trajectory(window, t, origin, points)
        if condition == "start":
            weights = points.new_tensor(self.start_weights)[:, None]
            return {condition: weights.sqrt() * (y.value - origin) / (self.scales * self.pace)}
        misfit = (y.first[0] - self.rates(points[0], y.value, self.constants(points))) / self.scales
        return dict(zip(self.variables, misfit, strict=True))

    def solved(self) -> dict[str, tuple[float, float]]:
        return {"t": (0.0, self.window["end"] if self.progress.windows else 0.0)}

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray | None:
        from scipy.integrate import solve_ivp

        def rates(t: float, y: np.ndarray) -> np.ndarray:
            found = self.rates(self.scales.new_tensor([t]), self.scales.new_tensor(y[:, None]), dict(constants))
            return found[:, 0].cpu().numpy()

        start = [constants[value] if isinstance(value, str) else value for value in self.start.values()]
        accuracy = 1e-13 * self.pace * self.scales.cpu()[:, 0].numpy()
        found = solve_ivp(rates, (0, points.max()), start, "DOP853", dense_output=True, rtol=1e-12, atol=accuracy)
        return found.sol(points[0])

    def may_change(self) -> dict[str, int]:
        return super().may_change() | ({} if self.constants.unknown else {"t_end": 1})

    # What the curriculum calls.

    @torch.no_grad()
    def open_window(self, span: float, event: str | None = None) -> bool:
        """Freeze the current window, if there is one, and start the next. False if the motion is over."""
        windows, settings = self.progress.windows, self.constants.extremes()
        start = self.window["end"] if windows else 0.0
        points = torch.cat([self.constants.points(c, self.scales.new_tensor([start])) for c in settings], 1)
        states = (self.state(points) if windows else self.first_state(points)).cpu()
        if windows:
            self.window["weights"] = self.net.weights.detach().cpu().clone()
        state = states[:, :1].clone()
        spread = (states - state).abs().amax(1, keepdim=True) + 1e-3 * self.pace * self.scales.cpu()
        windows.append(
            {"start": start, "end": start, "span": span, "state": state, "spread": spread, "rate": 0 * state}
        )
        if outcome := self.launch(self.window, event):
            self.window.update(outcome=outcome, weights=torch.zeros_like(self.net.weights, device="cpu"))
            return False
        rate = self.rates(points[0, :1], self.window["state"].to(points), dict(self.constants.values()))
        self.window["rate"] = rate.cpu()
        self.resize(span)
        return True

    def resize(self, span: float) -> None:
        """Give the current window a new length, and a new network."""
        self.window["span"], self.progress.damping = span, self.first_damping
        self.set_end(self.window["start"] + span)
        generator = torch.Generator().manual_seed(self.progress.seed + self.progress.step)
        with torch.no_grad():
            self.net.weights.copy_(self.net.draw(generator))

    def set_end(self, end: float) -> None:
        self.window["end"] = self.t_end if end > self.t_end * (1 - 1e-12) else end
        self.progress.stage = {"start": self.window["start"], "end": self.window["end"]}

    @torch.no_grad()
    def first_event(self) -> tuple[float, str | None]:
        """The time and name of the first event in the current window; without one, its end."""
        low, high = self.window["start"], self.window["end"]
        if self.constants.ranges:
            return high, None
        for _ in range(6):
            t = torch.linspace(low, high, 257, dtype=torch.float64, device=self.device)[None]
            y = self.state(t)
            passed = [(int(k), name) for name, guard in self.guards(y).items() for k in (guard[1:] < 0).nonzero()[:1]]
            if not passed:
                return high, None
            k, event = min(passed)
            low, high = t[0, k : k + 2].tolist()
            if high - low < 1e-11 * self.window["span"]:
                break
        return high, event
