"""The moving form's march: whether a window is good, and how long the next one is."""

from dataclasses import replace
from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from pinns import limits
from pinns.ansatz.moving.form import MovingForm, Plan
from pinns.ansatz.moving.resolution import Resolution
from pinns.ansatz.moving.window import GAUSS, Result
from pinns.callbacks.continuation import Continuation
from pinns.errors import require
from pinns.models.shock import ShockPINN
from pinns.numerics import resolving
from pinns.training.stage import Stage

FIRST = 5  # instants: the length of the window after a jump in the data
TOO_ROUGH = 2.5  # times its allowance: a window with such an error is tried again
SHORTER, LONGER, CAUTIOUS = 0.4, 2.0, 1.2  # after a failure; at most; and at most if Gauss-Newton was slow
FIRST_LOSS = 1e-6
FALSE_MINIMUM = 30  # times the loss of the last windows: one with more has settled on a wrong shape
QUICK_STEPS = 3
STRETCH = 1.2  # a window takes in a rest of the time that makes it at most this much longer
MOST_RAISED = 8
MOST_FORCED = 200  # shortest windows that may fail without a good stretch between them
MOST_AT_ONE_PLACE = 3000  # windows while the waves move by one hundredth of the length
BLOWN_UP = 1_000_000
STIFF = 0.01  # of the source's own time scale: the shortest window, if that is shorter than an instant
LACKING = 50  # instants for which an edge may be short of conditions, as inside a passing layer


class MovingWindows(Continuation):
    """Sets each window's length from the error of the last, and with it epsilon. A stage is one round of windows.

    A window that fails is tried again shorter. At the shortest, epsilon is raised and the knots are stiffened.
    """

    serves = ShockPINN

    def __init__(self) -> None:
        super().__init__()

    def check_model(self, model: ShockPINN) -> None:
        super().check_model(model)
        require(model.moving, f"MovingWindows needs form: moving, not {model.form_name}")

    def begin(self, model: ShockPINN) -> Stage | None:
        form = _form(model)
        self.start(form)
        return self.advance(model)

    def start(self, form: MovingForm) -> None:
        self.state = {"forced": 0, "lacking": 0.0, "mark": (0.0, 0), **_after_a_jump(form.plan.resolution)}
        form.plan = self._planned(form, form.plan)

    def advance(self, model: ShockPINN) -> Stage | None:
        form = _form(model)
        if form.end >= model.t_end or model.progress.note:
            return None
        if form.plan.end <= form.end:  # t_end has been moved
            form.plan = self._planned(form, form.plan)
        mesh, resolution, end = form.plan
        epsilon = resolution.viscosity(end - form.end, np.ones(1))[0] / resolution.speed**2
        return Stage({"t": form.end, "window": end - form.end, "epsilon": float(epsilon), "units": len(mesh.x)})

    def on_train_batch_end(self, trainer: Trainer, model: ShockPINN, *_: Any, **__: Any) -> None:
        form = _form(model)
        if model.progress.status != "running" or form.window is None:
            return
        obstacle = self.decide(form, model.ranks.agree(form.window.result()))
        self.state, form.plan, obstacle = model.ranks.agree((self.state, form.plan, obstacle))
        form.window = None
        if obstacle:
            model.give_up(obstacle, None)
        if obstacle or form.end >= model.t_end:
            self.succeed(trainer, model, model.training_loss)

    def on_train_epoch_end(self, trainer: Trainer, model: ShockPINN) -> None:
        if model.progress.status == "running" and model.progress.phase_step:
            self.succeed(trainer, model, model.training_loss)

    @np.errstate(all="ignore")
    def decide(self, form: MovingForm, result: Result) -> str:
        """Accept the window or not, and plan the next. Returns what stops the march, if anything."""
        (mesh, resolution, end), state = form.plan, self.state
        span, place = end - form.end, f"at t = {form.end:.6g}, near x = {result.worst_place:.6g}"
        if result.fault or result.error > TOO_ROUGH or result.loss > FALSE_MINIMUM * state["loss"]:
            shortest = min(resolution.instant, STIFF * result.source_time)
            if span < 3 * shortest * resolution.raised and resolution.raised < MOST_RAISED:
                form.plan = form.plan._replace(resolution=replace(resolution, raised=2 * resolution.raised))
                return ""
            if span > shortest:
                state["span"] = SHORTER * span
                form.plan = self._planned(form, form.plan)
                return ""
            state["forced"] += 1
            if state["forced"] > MOST_FORCED or not np.isfinite(result.error):
                return f"no window could be solved {place}: {result.fault or 'the solution changes too fast'}"
        elif span > 100 * resolution.instant:
            state["forced"] = 0

        state["loss"] = max((state["loss"] ** 2 * result.loss) ** (1 / 3), resolution.negligible_loss)
        form.accept(result)
        mesh, resolution = form.remeshed(result._replace(roughness=0 * result.roughness) if result.fault else result)
        if span >= 0.99 * state["span"] or result.error > 1:  # one that a stop has cut short says little
            growth = min(0.9 / max(result.error, 1e-3) ** 0.5, LONGER if result.steps <= QUICK_STEPS else CAUTIOUS)
            state["span"] = max(span * growth, min(span, resolution.instant / 2))
        if form.end in form.survey.jumps_in_time:
            mesh = form.stirred(mesh, resolution)
            state |= _after_a_jump(resolution)
        form.plan = self._planned(form, Plan(mesh, resolution, end))
        return self._lacking_conditions(form, span) or self._past_a_limit(form, place)

    def _planned(self, form: MovingForm, plan: Plan) -> Plan:
        """The window ends at each jump in the data, and is no longer than its collocation times can follow them."""
        jumps = form.survey.jumps_in_time
        stop = float(np.append(jumps, form.statement.t_end)[np.searchsorted(jumps, form.end, "right")])
        while True:
            span = self.state["span"]
            end = stop if form.end + STRETCH * span > stop else max(form.end + span, np.nextafter(form.end, stop))
            if _unseen_data(form, end) < 0.1 * plan.resolution.bend / plan.resolution.speed:
                return plan._replace(end=float(end))
            self.state["span"] = 0.6 * (end - form.end)

    def _lacking_conditions(self, form: MovingForm, span: float) -> str:
        mesh, resolution, _ = form.plan
        lacks = [edge.lack(mesh.q[:, -edge.side, None], form.end) for edge in form.survey.edges]
        self.state["lacking"] = self.state["lacking"] + span if any(lacks) else 0.0
        if self.state["lacking"] > max(LACKING * resolution.instant, 1e-3 * resolution.crossing):
            return f"from t = {form.end - self.state['lacking']:.4g} on, {max(lacks)}"
        return ""

    def _past_a_limit(self, form: MovingForm, place: str) -> str:
        history, (since, windows) = form.history, self.state["mark"]
        if form.end > since + 0.01 * min(form.plan.resolution.crossing, form.statement.t_end):
            self.state["mark"] = form.end, history.windows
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


def _form(model: ShockPINN) -> MovingForm:
    assert model.moving is not None
    return model.moving


def _after_a_jump(resolution: Resolution) -> dict[str, float]:
    """The length of the next window, and the loss to expect of it."""
    return {"span": FIRST * resolution.instant, "loss": FIRST_LOSS / resolution.finer}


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
