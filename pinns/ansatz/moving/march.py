"""The moving form's march: whether a window is good, and how long the next one is.

A window that fails is tried again shorter. At the shortest, epsilon is raised and the knots are stiffened.
"""

from dataclasses import dataclass, replace

import numpy as np

from pinns import limits
from pinns.ansatz.moving.form import MovingForm, Plan
from pinns.ansatz.moving.layout import GAUSS
from pinns.ansatz.moving.mesh import blurred_at
from pinns.ansatz.moving.resolution import Resolution
from pinns.ansatz.moving.window import Result
from pinns.numerics import resolving
from pinns.training.steppers.banded import descend

FIRST = 5  # instants: the length of the window after a jump in the data
TOO_ROUGH = 2.5  # times its allowance: a window with such an error is tried again
SHORTER, LONGER, CAUTIOUS = 0.4, 2.0, 1.2  # after a failure; at most; and at most if Gauss-Newton was slow
NEARER = 0.6  # of the time to the next collision: the longest window
FIRST_LOSS = 1e-6
FALSE_MINIMUM = 30  # times the loss of the last windows: one with more has settled on a wrong shape
RUINED = 100  # no window with such a loss is ever kept
QUICK_STEPS = 3
STRETCH = 1.2  # a window takes in a rest of the time that makes it at most this much longer
MOST_RAISED = 8
MOST_FORCED = 200  # shortest windows that may fail without a good stretch between them
MOST_AT_ONE_PLACE = 3000  # windows while the waves move by one hundredth of the length
BLOWN_UP = 1_000_000
STIFF = 0.01  # of the source's own time scale: the shortest window, if that is shorter than an instant
LACKING = 50  # instants for which an edge may be short of conditions, as inside a passing layer


@dataclass
class March:
    span: float = 0.0  # of the next window
    loss: float = 0.0  # what to expect of it
    forced: int = 0  # shortest windows that have failed of late
    lacking: float = 0.0  # for how long an edge has been short of conditions
    mark: tuple[float, int] = (0.0, 0)  # the time and the count of windows at the last headway

    @classmethod
    def begin(cls, form: MovingForm) -> "March":
        march = cls()
        march._after_a_jump(form.plan.resolution)
        march.plan(form)
        return march

    def plan(self, form: MovingForm) -> None:
        """The window ends at each jump in the data, and is no longer than its collocation times can follow them."""
        jumps, resolution = form.survey.jumps_in_time, form.plan.resolution
        stop = float(np.append(jumps, form.statement.t_end)[np.searchsorted(jumps, form.end, "right")])
        while True:
            end = max(form.end + self.span, np.nextafter(form.end, stop))
            if form.end + STRETCH * self.span > stop:
                end = stop
            if _unseen_data(form, end) < 0.1 * resolution.bend / resolution.speed:
                form.plan = form.plan._replace(end=float(end))
                return
            self.span = 0.6 * (end - form.end)

    @np.errstate(all="ignore")
    def decide(self, form: MovingForm, result: Result) -> str:
        """Accept the window or not, and plan the next. Returns what stops the march, if anything."""
        mesh, resolution, end = form.plan
        span, place = end - form.end, f"at t = {form.end:.6g}, near x = {result.worst_place:.6g}"
        if result.fault or result.error > TOO_ROUGH or result.loss > FALSE_MINIMUM * self.loss:
            if self._ease(form, result):
                return ""
            self.forced += 1
            if self.forced > MOST_FORCED or not np.isfinite(result.error):
                return f"no window could be solved {place}: {result.fault or 'the solution changes too fast'}"
            if result.loss > RUINED:
                blurred = blurred_at(mesh, result.worst_place, 4 * self.forced * resolution.thin)
                form.plan = form.plan._replace(mesh=blurred)
                return ""
        elif span > 100 * resolution.instant:
            self.forced = 0
        self._accept(form, result)
        return self._lacking_conditions(form, span) or self._past_a_limit(form, place)

    def _ease(self, form: MovingForm, result: Result) -> bool:
        """Plan an easier window in place of one that failed, if there is one."""
        resolution, span = form.plan.resolution, form.plan.end - form.end
        shortest = min(resolution.instant, STIFF * result.source_time)
        if span < 3 * shortest * resolution.raised and resolution.raised < MOST_RAISED:
            form.plan = form.plan._replace(resolution=replace(resolution, raised=2 * resolution.raised))
            return True
        if span > shortest:
            self.span = SHORTER * span
            self.plan(form)
            return True
        return False

    def _accept(self, form: MovingForm, result: Result) -> None:
        span = form.plan.end - form.end
        form.accept(result)
        mesh, resolution = form.remeshed(result._replace(roughness=0 * result.roughness) if result.fault else result)
        self.loss = max((self.loss**2 * result.loss) ** (1 / 3), resolution.negligible_loss)
        if span >= 0.99 * self.span or result.error > 1:  # one that a stop has cut short says little
            growth = min(0.9 / max(result.error, 1e-3) ** 0.5, LONGER if result.steps <= QUICK_STEPS else CAUTIOUS)
            self.span = max(span * growth, min(span, resolution.instant / 2))
        self.span = min(self.span, max(NEARER * mesh.time_to_collision(resolution.scale), FIRST * resolution.instant))
        if form.end in form.survey.jumps_in_time:
            mesh = form.stirred(mesh, resolution)
            self._after_a_jump(resolution)
        form.plan = Plan(mesh, resolution, form.end)
        self.plan(form)

    def _after_a_jump(self, resolution: Resolution) -> None:
        self.span, self.loss = FIRST * resolution.instant, FIRST_LOSS / resolution.sharper

    def _lacking_conditions(self, form: MovingForm, span: float) -> str:
        mesh, resolution, _ = form.plan
        lacks = [edge.lack(mesh.q[:, -edge.side, None], form.end) for edge in form.survey.edges]
        self.lacking = self.lacking + span if any(lacks) else 0.0
        if self.lacking > max(LACKING * resolution.instant, 1e-3 * resolution.crossing):
            return f"from t = {form.end - self.lacking:.4g} on, {max(lacks)}"
        return ""

    def _past_a_limit(self, form: MovingForm, place: str) -> str:
        history, (since, windows) = form.history, self.mark
        if form.end > since + 0.01 * min(form.plan.resolution.crossing, form.statement.t_end):
            self.mark = form.end, history.windows
        elif history.windows > windows + MOST_AT_ONE_PLACE:
            return f"the windows stayed too short to get on {place}; the solution may blow up there"
        if (form.plan.resolution.scale > BLOWN_UP * np.maximum(form.survey.scale, form.survey.balance.sizes)).any():
            return f"the solution has grown {BLOWN_UP:,} times {place}; it seems to blow up"
        if history.windows > limits.WINDOWS or history.knots > limits.KNOTS:
            most = f"{limits.WINDOWS:,} windows or {limits.KNOTS:,} units in all"
            return f"the limit of {most} was reached at t = {form.end:.6g}; shorten t_end or loosen the tolerance"
        if len(form.plan.mesh.x) > limits.UNITS:
            return f"one window needs more than {limits.UNITS:,} units {place}; smooth the data or loosen the tolerance"
        return ""


@np.errstate(all="ignore")
def march_to_the_end(form: MovingForm) -> str:
    """Without a Trainer, for a fit that is only compared with. Returns what stopped it, if anything."""
    march, obstacle = March.begin(form), ""
    while form.end < form.statement.t_end and not obstacle:
        window = form.open_window()
        window.descent = descend(window, window.guess())
        obstacle = march.decide(form, window.result())
    return obstacle


def _unseen_data(form: MovingForm, end: float) -> float:
    """The integral of what the data in time do besides the parabola through the window's collocation times."""
    times, span = form.survey.times, end - form.end
    first, last = np.searchsorted(times, [form.end, end])
    if first == last:
        return 0.0
    shares = np.r_[np.linspace(0, 1, 9), GAUSS, (times[first:last] - form.end) / span]
    shares = np.unique(np.clip(shares, 1e-6, 1 - 1e-6))  # short of the jumps at its ends
    near = slice(max(first - 1, 0), last + 1)
    values = np.array([np.interp(form.end + span * shares, times[near], row[near]) for row in form.survey.signals])
    parabolas = np.vander(shares, 3) @ np.linalg.solve(np.vander(GAUSS, 3), values[:, np.searchsorted(shares, GAUSS)].T)
    return float(span * resolving.integral(shares, np.abs(values - parabolas.T))[:, -1].max())
