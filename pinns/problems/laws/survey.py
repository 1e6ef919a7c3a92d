"""What a solver must know of the data before it starts: where they change, how large they are, and how fast."""

from functools import cached_property, partial

import numpy as np

from pinns import limits
from pinns.errors import require
from pinns.numerics import resolving
from pinns.problems.laws import states
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.edge_flux import EdgeFlux, make_edge_flux
from pinns.problems.laws.ramps import Ramps
from pinns.problems.laws.scanning import JUMP, Axis, ranges, sample
from pinns.problems.laws.statement import DIFF_STEP
from pinns.problems.laws.states import States, require_sound

FAITHFUL = 1e-7  # of its range: how closely a broken line stands for the data
OUTLINE = 1e-3  # the same, for an outline that only has to show each feature
FAINT = 1e-2  # of its size: a source that varies less along x is outlined as if it varied so much
COUPLING = 0.1  # a quantity that starts even changes by at least this share of what the others' waves would give it
SLOWEST = 1e-2  # the least speed that counts, in lengths for each time span


class Survey:
    """It refuses data on which the law is not finite or not hyperbolic, and completes `balance` with what it finds.

    Depths below `dry` times the largest count as dry. A jump along x in a function or a flux becomes a ramp, whose
    half-width is `ramp` times the length.
    """

    @np.errstate(all="ignore")
    def __init__(self, balance: Balance, dry: float = 1e-4, ramp: float = 3e-4) -> None:
        self.balance, self.statement = balance, balance.statement
        self.along_x, self.along_t = Axis(balance, "x"), Axis(balance, "t")
        self.ramps = np.zeros(0)  # their places
        self._survey_functions(ramp * balance.length)
        self.x, self.q = self._initial_line()
        given = self._given_states()
        states.set_bounds(balance, given, dry)
        states.require_hyperbolic(balance, given)
        extremes = balance.hold(given.q[:, [given.q[0].argmin(), given.q[0].argmax()]])
        self.probes = np.c_[extremes, extremes.mean(1) + 0.01 * balance.sizes[:, 0]]  # friction shows nothing at rest
        balance.find_sourced(given.q, given.x)
        self._survey_flux(ramp * balance.length)
        self._continue_beyond_open_edges()
        has_wall = any(edge.kind == "wall" for edge in self.statement.edges)
        self.parity = states.find_parity(balance, self.probes) if has_wall else np.ones((balance.size, 1))
        self.edges: list[EdgeFlux] = []
        if not balance.periodic:
            self.edges = [make_edge_flux(balance, side, self.q[:, -side], self.parity) for side in (0, 1)]
        self.times, self.signals = self._time_line()
        self.speed, self.scale = self._sizes(given)
        crossings = self.speed * balance.t_end / balance.length
        require(
            crossings <= limits.CROSSINGS,
            f"in t_end = {balance.t_end:g}, waves of speed {self.speed:.3g} cross the domain {crossings:.3g} times; "
            f"the limit is {limits.CROSSINGS:,}. Check the units",
        )

    @cached_property
    def is_still(self) -> bool:
        """Whether the data are even, and nothing ever disturbs them."""
        balance, start = self.balance, self.q[:, :1]
        states = np.concatenate([self.q, *(edge.expected_states(self.times[:1]) for edge in self.edges)], 1)
        return balance.uniform and not balance.sourced and not self.signals.any() and bool((states == start).all())

    @cached_property
    def convex(self) -> bool:
        """Or concave, over the states that a scalar law is likely to take. A system is taken to be."""
        balance = self.balance
        if balance.size > 1:
            return True
        margin = self.scale[0, 0] if balance.sourced or not balance.uniform else 0
        u = np.linspace(self.probes.min() - margin, self.probes.max() + margin, 101)
        turns = np.diff(balance.speeds(u[None], balance.x_range[0], 0.0)[0]) / self.speed
        return bool(turns.min() > -1e-5 or turns.max() < 1e-5)

    @cached_property
    def jumps_in_time(self) -> np.ndarray:
        return self.along_t.jumps(self.times, self.signals)

    @cached_property
    def time_outline(self) -> np.ndarray:
        """Times between which the edges, the flux and the source change evenly."""
        return self.times[resolving.thin_out(self.times, self.signals, OUTLINE * ranges(self.signals))]

    @cached_property
    def source_outline(self) -> np.ndarray:
        """Places between which the source changes evenly with x. A quadrature that cuts at them misses nothing."""
        if not (self.balance.sourced and self.statement.may_depend_on("x")):
            return np.array(self.balance.x_range)
        balance, axis = self.balance, self.along_x
        # In a uniform river gravity and friction cancel, but their rounding does not. A state far off shows their size.
        states = np.c_[self.probes, self.probes[:, -1:] * 1.3]
        source = axis.probe(balance.source, states, self._times_to_probe())
        first_look = source(axis.seeds)
        terms = np.abs(first_look).reshape(-1, len(balance.sourced), len(axis.seeds)).max((0, 2))
        sizes = np.maximum(ranges(first_look), FAINT * np.resize(terms, len(first_look))[:, None])
        places, values = resolving.refine(source, axis.seeds, OUTLINE / 10 * sizes, axis.finest)
        outline = places[resolving.thin_out(places, values, OUTLINE * np.maximum(ranges(values), sizes))]
        return np.r_[outline[:-1], balance.x_range[1]]

    @cached_property
    def corners(self) -> np.ndarray:
        """Places where the source jumps, as it does at each row of a bed. q has a corner there that never moves."""
        outline = self.source_outline[1:-1]
        parted = np.diff(outline, prepend=-np.inf, append=np.inf) > 4 * DIFF_STEP * self.balance.length
        first, last = outline[parted[:-1]], outline[parted[1:]]
        return ((first + last) / 2)[first < last]

    @cached_property
    def memory(self) -> float:
        """For how many crossings of the domain an error lasts, until the source has damped it, as friction does."""
        balance = self.balance
        if not balance.sourced:
            return np.inf
        x = np.linspace(*balance.x_range, 202)[1:-1]
        slopes = balance.linearised(balance.source, balance.initial(x), x, 0.0)[1]
        damping = np.quantile(-slopes[range(len(slopes)), balance.sourced].min(0), 0.1)
        return self.speed / balance.length / damping if damping > 0 else np.inf

    @cached_property
    def first_means(self) -> np.ndarray:
        """The mean size of each quantity in the initial data."""
        return resolving.integral(self.x, np.abs(self.q))[:, -1] / self.balance.length

    def yardsticks(self, means: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """What each quantity's error is relative to: its largest mean size, but no more than its range."""
        scale = self.scale[:, 0]
        sizes = np.minimum(np.maximum(means, self.first_means), np.maximum(spread, scale))
        # What stays near 0, as the discharge of a lake does, is measured by what the others could make of it.
        sizes = np.maximum(sizes, COUPLING * (self.coupling - np.diag(np.diag(self.coupling))) @ sizes)
        return np.where(sizes > 1e-9 * scale, sizes, scale)

    def reach(self, side: int) -> float:
        """How far beyond an open edge a wave can go and still come back in time."""
        balance = self.balance
        if self.statement.edges[side].kind != "open":
            return 0.0
        if balance.size == 1 and balance.uniform and not balance.sourced and not self.flux_changes_in_time:
            speeds = balance.speeds(
                np.linspace(self.probes[0, 0], self.probes[0, 1], 257)[None], balance.x_range[side], 0.0
            )[0]
            if speeds.max() <= 1e-6 * self.speed or speeds.min() >= -1e-6 * self.speed:  # all waves go one way
                return 0.0
        return 0.6 * self.speed * balance.t_end

    def _times_to_probe(self) -> np.ndarray:
        return self.along_t.few() if self.statement.may_depend_on("t") else np.zeros(1)

    def _function(self, name: str, axis: str, line: np.ndarray) -> np.ndarray:
        places = (line, 0 * line) if axis == "x" else (self.balance.x_range[0] + 0 * line, line)
        return self.balance.scope(*places)[name][None]

    def _ramps(self, data: resolving.Data, half_width: float) -> Ramps:
        places = self.along_x.jumps(*self.along_x.resolve(data, JUMP / 4))
        self.along_x.add((places[:, None] + half_width * np.linspace(-1, 1, 9)).ravel())
        self.ramps = np.union1d(self.ramps, places)
        return Ramps(places, half_width)

    def _survey_functions(self, half_width: float) -> None:
        functions = self.statement.functions
        for name in functions:
            for axis in (self.along_x, self.along_t):
                values = self._function(name, axis.name, axis.seeds)
                require_sound("functions", [name], values, axis.name, axis.seeds)
                is_area = name == "area" and name in self.statement.law.functions
                require(not is_area or values.min() > 0, "functions: area must be above 0 everywhere")
            if "x" in functions.axes({name}):
                self.balance.ramp(name, self._ramps(partial(self._function, name, "x"), half_width))

    def _survey_flux(self, half_width: float) -> None:
        balance = self.balance
        flux = self.along_x.probe(balance.flux, self.probes, self._times_to_probe())
        balance.uniform = not self.along_x.changes(flux)
        matrices = balance.jacobians(np.c_[self.probes, self.probes + 0.3 * balance.sizes], self.x[0], 0.0)
        same = np.ptp(matrices, axis=0) <= 1e-6 * np.abs(matrices).max(0)
        balance.linear = balance.uniform and not balance.sourced and bool(same.all())
        if not balance.uniform:
            balance.flux_ramps = self._ramps(flux, half_width)

    def _initial_line(self) -> tuple[np.ndarray, np.ndarray]:
        balance = self.balance
        x, q = self.along_x.resolve(balance.initial, FAITHFUL)
        values = self.statement.initial(x, balance.scope(x, 0 * x))
        require_sound("initial", balance.law.variables, values, "x", x, balance.law.positive)
        kept = resolving.thin_out(x, q, FAITHFUL * ranges(q))
        return x[kept], q[:, kept]

    def _given_states(self) -> States:
        """A sample of the initial and inflow states, with their extremes."""
        balance, law = self.balance, self.balance.law
        x = np.r_[np.linspace(*balance.x_range, 201)[:-1], self.x[sample(self.q)]]
        found = States(balance.initial(x), x, 0 * x)
        for edge, place in zip(self.statement.edges, balance.x_range, strict=True):
            if edge.kind == "inflow":
                t = self.along_t.seeds
                values = edge.values(t, balance.scope(place, t))
                require_sound("boundary", law.variables, values, "t", t, law.positive)
                picked = sample(values)
                x, t = np.full(len(picked), place), t[picked]
                found = found.joined(States(law.conserved(values[:, picked], balance.scope(x, t)), x, t))
        return found

    def _continue_beyond_open_edges(self) -> None:
        """A bed goes on with its slope, or level: whichever lets the state outside change as that just inside.

        So a uniform river stays uniform, and a lake or the gas in a widening duct stays at rest.
        """
        balance = self.balance
        for side, edge in enumerate(self.statement.edges):
            if edge.kind != "open" or not balance.sourced:
                continue
            inward = (1 - 2 * side) * 1e-4 * balance.length
            x = balance.x_range[side] + inward * np.array([-1.0, 0.5, 1, 1.5])
            q = balance.initial(np.asarray(balance.inside(x)))
            flux, sloping = balance.flux(q, x, 0.0)[balance.sourced], balance.source(q, x, 0.0)
            inside = sloping[:, 2] - (flux[:, 3] - flux[:, 1]) / inward
            balance.level_beyond[side] = True
            level = balance.source(q, x, 0.0)[:, 0]
            balance.level_beyond[side] = np.abs(level - inside).sum() < np.abs(sloping[:, 0] - inside).sum()

    def _time_line(self) -> tuple[np.ndarray, np.ndarray]:
        """All that changes with t by itself, as broken lines with a range of at most 1."""
        balance, places = self.balance, self.along_x.few()
        laws = [balance.flux, balance.source] if balance.sourced else [balance.flux]
        probes = [self.along_t.probe(function, self.probes, places) for function in laws]
        changing = [probe for probe in probes if self.along_t.changes(probe)]
        self.flux_changes_in_time = probes[0] in changing

        def signals(t: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [0 * t[None], *(probe(t) for probe in changing), *(edge.signals(t) for edge in self.edges)]
            )

        times, values = self.along_t.resolve(signals, 10 * FAITHFUL)
        values = (values - values[:, :1]) / ranges(values)
        values = values[np.unique(values[:, sample(values)].round(6), axis=0, return_index=True)[1]]  # most are alike
        kept = resolving.thin_out(times, values, np.array(10 * FAITHFUL))
        return times[kept], values[:, kept]

    def _sizes(self, given: States) -> tuple[float, np.ndarray]:
        """The largest wave speed to expect, and the size [variables, 1] of changes. A solver may meet larger ones."""
        balance, times = self.balance, self.times[sample(self.signals)]
        for edge in self.edges:
            given = given.joined(States(edge.expected_states(times), edge.x + 0 * times, times))
        q, x, t = given.filled()
        speed = max(np.abs(balance.speeds(q, x, t)).max(), SLOWEST * balance.length / balance.t_end)
        driven = self._driven(speed)
        if len(q) == 1 and balance.sourced:  # a source that acts on data at rest makes its own speeds
            for _ in range(3):
                reached = np.c_[q.max() + driven, q.min() - driven]
                faster = np.nan_to_num(np.abs(balance.speeds(reached, x[0], 0.0)), posinf=0).max()
                speed = max(speed, np.sqrt(speed * min(faster, 100 * speed)))
                driven = self._driven(speed)
        spread, size = np.maximum(np.ptp(q, axis=1), driven), np.abs(q).max(1)
        coupling = self.coupling = np.abs(balance.jacobians(balance.hold(q), x, t)).mean(0) / speed
        spread = np.maximum(spread, (coupling - np.diag(np.diag(coupling))) @ driven)
        for _ in range(len(q) - 1):
            spread = np.maximum(spread, COUPLING * coupling @ spread)
        even = np.maximum(size, coupling @ size)  # where nothing changes, only the size itself is left
        return float(speed), np.where(spread > 1e-6 * even, spread, np.where(even > 0, even, 1))[:, None]

    def _driven(self, speed: float) -> np.ndarray:
        """Roughly what the source, and a flux that changes along x, do to the data while a wave crosses them."""
        balance, found = self.balance, np.zeros(self.balance.size)
        if balance.uniform and not balance.sourced:
            return found
        faces = np.union1d(np.linspace(*balance.x_range, 201), self.source_outline)
        x, widths = (faces[1:] + faces[:-1]) / 2, np.diff(faces)
        q, duration = balance.initial(x), min(balance.t_end, balance.length / speed)
        for t in self.times[sample(self.signals, 4)]:
            pushes, stiffness = balance.flux(q, faces[:-1], t) - balance.flux(q, faces[1:], t), 0.0
            if balance.sourced:
                source, slopes = balance.linearised(balance.source, q, x, t, widths / 2)
                require_sound("source", [self.statement.quantities[k] for k in balance.sourced], source, "x", x)
                pushes[balance.sourced] += source * widths
                stiffness = np.median(np.abs(slopes[range(len(source)), balance.sourced]).max(0))
            change = np.c_[0 * found, pushes.cumsum(1)] * duration / balance.length
            found = np.maximum(found, np.ptp(change, axis=1) / (1 + stiffness * duration))
            # A wave crosses a short stretch before it is damped, and so feels all of a rough bed.
            stretches = np.floor((faces - faces[0]) / balance.length * stiffness * duration)
            firsts = np.flatnonzero(np.diff(stretches, prepend=-1))
            within = np.maximum.reduceat(change, firsts, 1) - np.minimum.reduceat(change, firsts, 1)
            found = np.maximum(found, within.max(1)) if len(firsts) > 1 else found
        return found
