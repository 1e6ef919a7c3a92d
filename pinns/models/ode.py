"""The LightningModule for initial-value problems y' = rates(t, y).

Time is covered by windows. Each has a small network, starts exactly where the last one ended, and is frozen
once it is good. A window ends early at an event. In the classic form there is one window, whose end moves out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns import limits
from pinns.ansatz.scaling import Scales, classic_scales, fixed_scales, following_scales
from pinns.ansatz.timeline import Timeline
from pinns.ansatz.trajectory import KINDS, HandOver, Trajectory, default_network
from pinns.errors import InputError, duration, number, one_of, require
from pinns.io.configured import plain
from pinns.models.marching import MarchingPINN
from pinns.numerics.events import first_event
from pinns.numerics.formula import Formula
from pinns.numerics.jets import Jet
from pinns.numerics.pulses import Pulse, find_pulses, span_that_sees
from pinns.problems.constants import Bounds, Named
from pinns.references.ode import Motion, classical_motion
from pinns.training.phases import PhaseSettings

RESIDUAL, RESIDUAL_OVER_RANGES = 1e-7, 5e-5
BRIEF = 0.1  # of the pace: a shorter window adds less error, and so may have a larger residual
SHORTEST = 1e-10  # of the pace: short enough to be allowed the residual of a jump in the rates
# Scales that follow the solution shrink with the window, so these two go by the time since the start instead:
BRIEF_OF_ELAPSED, SHORTEST_OF_ELAPSED = 1e-5, 1e-13
FIRST_INSTANT = 1e-9  # of the pace: the time that counts as elapsed at the start
OVERSHOOT = 30  # a window whose scale was this many times too large has met too lax a target
EVENT_BEFORE_DATA = 0.95  # an event before this share of the measured time only shows that the constants are wrong


class ODEPINN(MarchingPINN[Trajectory]):
    """Subclass this with `rates`. The check, by SciPy on the same rates, comes with it.

    Args:
        start: Each variable with its value at t = 0, a number or a formula in the constants.
        t_end: The last time.
        scales: The usual size of each variable's rate of change, for the classic form. By default they are foreseen.
        pace: A time in which the solution changes notably, and the first window to be tried. By default t_end / 16.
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
        network: A module of your own in place of ours, as {class_path, init_args}.
        columns: The heading in a table of each name that is headed otherwise, such as {t: clock}.
        observed: Further columns of the measurements, each a formula in the variables, t and the constants.
    """

    fits_surrogate = False  # whether a stage that trains the part "surrogate" comes first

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
        network: dict | None = None,
        columns: Mapping[str, str] | None = None,
        observed: Mapping[str, str] | None = None,
    ) -> None:
        self.t_end = duration("t_end", t_end)
        self.horizon = self.t_end  # where the windows end; a subclass may march in another coordinate than time
        one_of("form", form, ["windows", "classic"])
        one_of("initial_condition", initial_condition, ["hard", "soft"])
        require(initial_condition == "hard" or form == "classic", "initial_condition: soft needs form: classic")
        require(not network or (width, depth) == (None, None), "width and depth are for our network; drop them")
        self.classic = form == "classic"
        self.marches = self.repeats = not self.classic
        self.kind = initial_condition if self.classic else "segment"
        self.prefers_cpu = not ranges
        # A plain window is nearly a linear fit: one wide layer and almost no damping solve it in a few steps.
        nearly_linear = not (self.classic or ranges or network)
        if nearly_linear:
            self.first_damping = 1e-13
        if phases is None and nearly_linear and depth in (None, 1):
            phases = [{"optimizer": "output_layer"}]
        elif phases is None:
            steps, round_ = 24 if nearly_linear else 150, 4 if unknown and self.classic else 12
            phases = [{"optimizer": "gauss_newton", "steps": steps, "redraw": round_, "round": round_}]
        domain = {"t": (0.0, self.t_end)}
        super().__init__(
            domain, list(start), constants, unknown, measurements, ranges, phases, tolerance, columns, observed
        )
        self.start, self.width, self.depth, self.network = dict(start), width, depth, plain(network)
        names = ["t", *self.constants.fixed]
        self.formulas = {
            name: Formula(value, names, f"start.{name}") for name, value in start.items() if isinstance(value, str)
        }
        self._pulses: dict[tuple[float, ...], list[Pulse]] = {}
        self.start_weights = _one_each("start_weights", start_weights, len(start))
        self.set_scales(_one_each("scales", scales, len(start)), self.t_end / 16 if pace is None else pace)
        self.follows = self.marches or scales is None

    def set_scales(self, scales: Sequence[float], pace: float) -> None:
        """Fix the usual size of each rate and the pace, before the fit. The scales then do not follow the solution."""
        self.follows = False
        self.scales, self.pace = [float(scale) for scale in scales], number("pace", pace, above=0)
        too_long = f"t_end is over {limits.PACES:,} times the {self.pace:.3g} in which the motion changes; lower it"
        require(self.horizon <= limits.PACES * self.pace, too_long)
        self.restart()

    def restart(self) -> None:
        """Forget all windows. The next stage sets off anew, with the constants as they then are."""
        states = self.first_state(self._corners(0.0)).detach()
        entry, still = HandOver(states[:, 0].tolist()), [0.0] * len(self.scales)
        self.timeline = Timeline([self._window((0.0, 0.0), entry, self._scales(self.t_end, still, states))])

    # What a problem defines.

    def rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        """dy/dt [variables, n]. `c` holds the constants, and the mode that `launch` set."""
        raise NotImplementedError

    def mode_rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        """What the fit solves: `rates`, unless the mode overrules them."""
        return self.rates(t, y, c)

    def guards(self, y: Tensor) -> dict[str, Tensor]:
        """Events, each as a function [n] that turns negative when it happens. A window ends at an event."""
        return {}

    def events(self, t: Tensor, y: Tensor, c: Named) -> dict[str, Tensor]:
        """The same, for guards that depend on the time, the constants or the mode."""
        return self.guards(y)

    def launch(self, arrival: HandOver) -> HandOver:
        """How the motion goes on from its start or from the end of a window. By default any event ends it."""
        return replace(arrival, outcome=arrival.event)

    def allowed_span(self, start: float, span: float) -> float:
        """How much of this span the next window may take. Its points must not miss anything narrow."""
        return span_that_sees(self.pulses(self.constants.values()), start, span)

    @torch.no_grad()
    def pulses(self, c: Mapping[str, float]) -> list[Pulse]:
        """Short events in the rates, as functions of time at a fixed state."""
        if (key := tuple(c.values())) not in self._pulses:
            start = torch.stack(self._first_state(c, torch.zeros(1, dtype=torch.float64, device=self.device)))
            state = start + 0.1 * (start.abs() + (start == 0))  # a variable at zero would hide what multiplies it

            def rates(t: np.ndarray) -> np.ndarray:
                return self.rates(state.new_tensor(t), state.repeat(1, len(t)), dict(c)).numpy(force=True)

            self._pulses = {key: find_pulses(rates, self.t_end)}
        return self._pulses[key]

    def allowed_residual(self, span: float, asked: float | None) -> float:
        """The root mean square that the scaled residual must reach in a window this long."""
        usual = RESIDUAL_OVER_RANGES if self.constants.ranges else RESIDUAL
        brief = BRIEF_OF_ELAPSED * self._elapsed() if self.follows else BRIEF * self.pace
        return (asked or usual) * max(1, brief / span)

    def shortest_span(self) -> float:
        return SHORTEST_OF_ELAPSED * self._elapsed() if self.follows else SHORTEST * self.pace

    def _elapsed(self) -> float:
        return self.window.start + FIRST_INSTANT * self.pace

    @torch.no_grad()
    def is_well_scaled(self) -> bool:
        """Whether the fitted window's variables are not far smaller than was foreseen."""
        window = self.window
        if window.scales.foreseen is None:
            return True
        times = np.linspace(window.start, window.end, 16).tolist()
        sizes = self.state(self._corners(*times)).abs().amax(1).cpu()
        return self.ranks.agree(bool((sizes.new_tensor(window.scales.foreseen) <= OVERSHOOT * sizes).all()))

    # The solution.

    @property
    def outcome(self) -> str | None:
        """The event with which the motion ended, if it did."""
        return self.window.exit.outcome if self.window.exit else None

    def is_complete(self) -> bool:
        return bool(self.outcome) or super().is_complete()

    def first_state(self, points: Tensor) -> Tensor:
        return torch.stack(self._first_state(self.constants(points), torch.zeros_like(points[0])))

    def _first_state(self, c: Mapping[str, Tensor | float], zero: Tensor) -> list[Tensor]:
        return [
            self.formulas[name]({**c, "t": zero}) if isinstance(value, str) else zero + value
            for name, value in self.start.items()
        ]

    def state(self, points: Tensor) -> Tensor:
        """y [variables, n] at points [t, then ranging constants; n]. After the last window it stays as it ended."""

        def within(window: Trajectory, points: Tensor, origin: Tensor | None = None) -> Tensor:
            t = Jet(points[:1].clamp(window.start, window.end))
            return window(t, window.origin if origin is None else origin, points).value

        if self.constants.ranges or self.constants.unknown:
            y = self.first_state(points)
            for window in self.timeline.windows:  # each start depends on the constants, so pass through them all
                y = within(window, points, y)
            return y
        y, last = self.timeline.evaluate(within, points), self.window
        if last.exit is not None and last.exit.outcome:
            y = torch.where(points[0] > last.end, points.new_tensor(last.exit.state)[:, None], y)
        return y

    def states_at(self, t: float) -> Tensor:
        """y [variables, n] for the middle of the ranges, and then for their extremes."""
        corners = self._corners(t)
        return self.state(corners) if t else self.first_state(corners)

    def forward(self, points: Tensor) -> Tensor:
        return self.state(points)

    def with_origin(self, points: Tensor) -> Tensor:
        """Training points: below t go the rows of the window's start state, where that differs between them."""
        if not self.constants.ranges:
            return points
        at_start = torch.cat([torch.full_like(points[:1], self.window.start), points[1:]])
        origin = self.state(at_start) if self.timeline.frozen else self.first_state(points)
        return torch.cat([points[:1], origin, points[1:]])

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        window = self.window
        origin = window.origin
        if self.constants.ranges:
            origin = points[1 : 1 + len(origin)]
        elif self.constants.unknown:
            origin = self.first_state(points)
        (t,) = Jet.variables(points[:1])
        y = window(t, origin, points)
        if condition == "start":
            weights = points.new_tensor(self.start_weights)[:, None]
            return {condition: weights.sqrt() * (y.value - origin) / (window.rate_scale * window.scales.pace)}
        rates = self.mode_rates(points[0], y.value, {**self.constants(points), **window.entry.mode})
        return dict(zip(self.start, window.scaled(y.first[0] - rates), strict=True))

    # The windows.

    @torch.no_grad()
    def start_fit(self) -> None:
        """Set off from the first state."""
        first = self.states_at(0.0)[:, 0].tolist()
        self.window.exit = self.ranks.agree(self.launch(HandOver(first)))

    @torch.no_grad()
    def close_stage(self) -> None:
        """End the window at its first event, and note how the motion goes on."""
        window, event = self.window, None
        if not self.constants.ranges:
            c: Named = {**self.constants.values(), **window.entry.mode}

            def guards(t: Tensor) -> dict[str, Tensor]:
                t = t.to(self.device)
                return self.events(t, self.state(t[None]), c)

            end, event = first_event(guards, window.start, window.end)
            if self.measurements is not None and end < EVENT_BEFORE_DATA * self.measurements.last:
                end, event = window.end, None
            window.end, event = self.ranks.agree((end, event))
        state = self.states_at(window.end)[:, 0].tolist()
        window.exit = self.ranks.agree(self.launch(HandOver(state, window.entry.mode, event)))

    @torch.no_grad()
    def next_window(self, end: float) -> Trajectory:
        start, entry = self.window.end, self.window.exit
        assert entry is not None
        states = self.states_at(start)
        c: Named = {**self.constants.values(), **entry.mode}
        slope = self.mode_rates(states.new_tensor([start]), states.new_tensor(entry.state)[:, None], c)[:, 0].tolist()
        span = end - start if self.marches else self.t_end
        scales = self._followed(self._scales(span, slope, states), start, entry, states)
        return self._window((start, end), entry, self.ranks.agree(scales))

    @torch.no_grad()
    def resized_window(self, end: float) -> Trajectory:
        window = self.window
        if not self.marches:  # the one network expands, and keeps what it has learnt
            window.end, window.exit = end, None
            return window
        scales = replace(window.scales, span=end - window.start or window.scales.span)
        if self.follows:
            scales = self._followed(scales, window.start, window.entry, self.states_at(window.start))
        return self._window((window.start, end), window.entry, self.ranks.agree(scales))

    def restored_window(self, settings: dict[str, Any]) -> Trajectory:
        return Trajectory.restored(settings, self.constants)

    def _window(self, interval: tuple[float, float], entry: HandOver, scales: Scales) -> Trajectory:
        network = self.network or default_network(self.classic, bool(self.constants.ranges), self.width, self.depth)
        return KINDS[self.kind](interval, entry, scales, network, self.constants)

    def _scales(self, span: float, slope: list[float], states: Tensor) -> Scales:
        return fixed_scales(span, self.pace, self.scales, slope, states)

    def _followed(self, scales: Scales, start: float, entry: HandOver, states: Tensor) -> Scales:
        if not self.follows:
            return scales
        if not self.constants.ranges:
            states = states.new_tensor(entry.state)[:, None]
        rates = [partial(self.mode_rates, c={**c, **entry.mode}) for c in self.constants.extremes()]
        if self.classic:
            return classic_scales(scales, rates[0], start, states[:, 0])
        return following_scales(scales, self.window.scales, rates, start, states)

    def _corners(self, *times: float) -> Tensor:
        """Points at these times, for the middle and the corners of the ranges."""
        time = torch.tensor(times, dtype=torch.float64)
        return torch.cat([self.constants.points(c, time) for c in self.constants.extremes()], 1)

    # The check.

    def classical(self, constants: dict[str, float], t_end: float, rtol: float = 1e-12) -> Motion:
        c: Named = dict(constants)
        start = torch.cat(self._first_state(c, torch.zeros(1, dtype=torch.float64, device=self.device)))
        rates, events = partial(self.rates, c=c), partial(self.events, c=c)
        return classical_motion(rates, events, start, self.pulses(constants), t_end, rtol)

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray | None:
        return self.classical(constants, points[0].max() or self.t_end).state(points[0])

    def check_ready(self) -> None:
        super().check_ready()
        if self.constants.ranges:
            for c in self.constants.extremes():
                self._refuse_event_over_ranges(c)

    def _refuse_event_over_ranges(self, c: dict[str, float]) -> None:
        time, event = self.first_classical_event(c)
        if event:
            where = ", ".join(f"{name} = {c[name]:g}" for name in self.constants.ranges)
            raise InputError(
                f"ranges: at {where} the motion has {event} after {time:.3g}. One fit cannot hold events "
                "that differ across a range; lower t_end or narrow the range"
            )

    def first_classical_event(self, c: dict[str, float]) -> tuple[float, str | None]:
        if not self.events(self.window.origin.new_zeros(1), self.window.origin, dict(c)):
            return self.t_end, None
        motion = self.classical(c, self.t_end, rtol=1e-6)
        return motion.end, motion.event

    def may_change(self) -> dict[str, int]:
        return super().may_change() | ({} if self.constants.unknown else {"t_end": 1})


def _one_each(name: str, given: Sequence[float] | None, size: int) -> list[float]:
    values = [1.0] * size if given is None else [number(name, value, above=0) for value in given]
    require(len(values) == size, f"{name} needs one number for each variable")
    return values
