"""The stages of a system of equations: each window is fitted again, shorter or on finer cells, until it is good."""

import math
from dataclasses import replace

import numpy as np

from pinns import limits
from pinns.ansatz.fields.field import Estimate
from pinns.ansatz.fields.mesh import COARSEST_AIM, FINEST_AIM, MARGIN, Mesh
from pinns.callbacks.continuation import Continuation
from pinns.checks.equation import distance_from_second_fit
from pinns.models.equation import EquationPINN
from pinns.training.stage import Stage
from pinns.training.steppers.splines import SplineStepper

MARCHES = 4  # after the first
LEAST_STRICTER, MOST_STRICTER = 3.0, 300.0  # from one march to the next
BLOW_UP = 5  # times a variable's usual size
ATTEMPTS = 30  # at one window
FREE_ATTEMPTS = 12  # after these no cell is widened, so that the meshes cannot go round in a circle
NEARLY_FULL = 0.9  # of the most cells along an axis
HALVINGS = 3  # of all cells, for a fit that is smooth and yet does not balance its equations
SETTLED = 0.03  # of the aim: what the optimiser may leave undone
WILD = 3e-2  # with such an error in time, a fit is no guide to the next
IMBALANCE, MOST_IMBALANCE = 300, 1e-2  # times the aim, since derivatives are less accurate than values; and at most
RESCALE = 100  # a variable that turns out this many times larger or smaller than foreseen was weighted wrongly
SHORTEST, SHORTEST_FOR_ODE, ROUNDING = 1e-9, 1e-24, 1e-12  # a window: of the span of time; and of the time itself
SHORTEST_FOR_NETWORK = 1 / 16
EASY, FAIR = 2, 7  # moves of the optimiser on a window
HOPELESS = 100  # times the aim
POOR_WINDOWS = 3  # in a row, after which the fit gives up
LOOK_BACK = 100  # windows over which the pace of the march is judged
JUMP_WIDTH = 1e-5  # of an axis: the cells in a front that is taken for a jump
JUMP_LOOK_BACK = 8  # windows


class Adaptation(Continuation):
    """Marches in time, and adapts each window's length and cells to the error that the fit itself estimates.

    Args:
        patience: Rounds without a gain after which a phase ends, unless its stepper stops by itself.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Divergences in a row after which the fit gives up.
    """

    serves = EquationPINN

    def __init__(self, patience: int | None = 2, gain: float = 0.2, retries: int = 12) -> None:
        super().__init__(patience, gain, retries)

    def begin(self, model: EquationPINN) -> Stage | None:
        return self._first(model, 0, 1.0) if _compares(model) else self._first(model, 1, LEAST_STRICTER)

    def advance(self, model: EquationPINN) -> Stage | None:
        window = model.window
        if window.end > window.start and (again := self._again(model)) is not None:
            return again
        if window.end > window.start and max(_errors(model)) > LEAST_STRICTER * _aim(model):
            self.state["limited"] = True
        if window.start < window.end < model.t_end and not self._gives_up(model):
            return self._next(model)
        return self.skip(model)

    def skip(self, model: EquationPINN) -> Stage | None:
        """After a march: the first stage of a stricter one, if there is reason for it."""
        stricter = self._stricter(model) if _compares(model) and model.march < MARCHES else None
        if stricter is None:
            return None
        model.give_up("", None)  # how one march ended says nothing about the next
        return self._first(model, model.march + 1, model.rigour * stricter)

    def soften(self, model: EquationPINN) -> Stage | None:
        start, end = model.window.start, model.window.end
        if model.problem.time is None or end - start <= _shortest(model):
            return None
        return self._eased(model, 1 / 8)

    def retreat(self, model: EquationPINN) -> Stage | None:
        return replace(model.stage, interval=(model.window.start, model.window.start))

    def rounds_to_wait(self, model: EquationPINN) -> float:
        return 0 if isinstance(model.phase.stepper, SplineStepper) else super().rounds_to_wait(model)

    # The stages.

    def _first(self, model: EquationPINN, march: int, rigour: float) -> Stage:
        self.state.update(poor=0, halvings=0, limited=False)
        parameters = {"march": march, "rigour": rigour, "attempt": 1, "mesh": int(Mesh.SAME)}
        is_steady = model.problem.time is None
        interval = model.t_start, model.t_end if is_steady else model.mesher.steps(model.t_start, math.inf, 1)[-1]
        return Stage(parameters, interval, target=_target(model, interval) * (model.rigour / rigour) ** 2)

    def _stage(self, model: EquationPINN, start: float, end: float, mesh: Mesh, **steps: float) -> Stage:
        attempt = 1 if start == model.window.end else model.stage["attempt"] + 1
        kept = {name: value for name, value in model.stage.items() if name not in ("length", "steps")}
        parameters = {**kept, **steps, "attempt": attempt, "mesh": int(mesh)}
        return Stage(parameters, (start, end), target=_target(model, (start, end)))

    def _stepped(self, model: EquationPINN, start: float, length: float, count: int, mesh: Mesh) -> Stage:
        edges = model.mesher.steps(start, length, count)
        steps = {"length": length, "steps": len(edges) - 1} if len(edges) > 2 else {}
        return self._stage(model, start, edges[-1], mesh, **steps)

    def _repeated(self, model: EquationPINN, mesh: Mesh) -> Stage:
        return model.stage.changed(attempt=model.stage["attempt"] + 1, mesh=int(mesh))

    def _shortened(self, model: EquationPINN, share: float, mesh: Mesh) -> Stage:
        """With shorter steps, and fewer: the trouble may lie in just a few of them."""
        start, time = model.window.start, model.window.axes[model.clock]
        length = _step(model, max(share, 0.1))
        if time.cells == 1:
            return self._stage(model, start, start + length, mesh)
        return self._stepped(model, start, length, time.cells // 2, mesh)

    def _eased(self, model: EquationPINN, share: float) -> Stage:
        """After Newton's method went astray: this share of the steps, or of the only one, from a fresh guess."""
        time = model.window.axes[model.clock]
        if time.cells == 1:
            return self._shortened(model, share, Mesh.SAME)
        return self._stepped(model, time.low, model.stage["length"], math.ceil(share * time.cells), Mesh.SAME)

    def _stricter(self, model: EquationPINN) -> float | None:
        """A window's estimate cannot tell how far its error will grow later on. Two marches that agree can."""
        if model.mesher.accuracy <= FINEST_AIM and model.march > 0:
            return None
        if not model.is_complete():
            # Errors that an unstable state has amplified look like a blow-up, but a stricter march gets further.
            reached = model.window.end - model.t_start
            early = [each.scales.sizes for each in model.timeline.windows if each.start <= model.t_start + reached / 2]
            grew = len(model.domain) > 1 and (model.window.scales.sizes > BLOW_UP * np.max(early, 0)).any()
            if not grew or reached < 1.02 * self.state.get("reached", 0):
                return None
            self.state["reached"] = reached
            return MOST_STRICTER
        distance = model.ranks.agree(distance_from_second_fit(model))
        if distance is None:
            return LEAST_STRICTER
        if distance <= model.tolerance or self.state["limited"] or model.network:
            return None
        return min(LEAST_STRICTER * distance / model.tolerance, MOST_STRICTER)

    def _again(self, model: EquationPINN) -> Stage | None:
        """Another fit of this window; None if it is good, or as good as the limits allow."""
        start, end = model.window.start, model.window.end
        aim, estimate, attempt = _aim(model), _estimate(model), model.stage["attempt"]
        in_time, in_space = _errors(model)
        can_shorten = model.problem.time is not None and end - start > _shortest(model) * (1 + 1e-3)
        if attempt >= ATTEMPTS:
            return None
        if model.network:
            halve = can_shorten and estimate.imbalance > 3 * aim
            return self._shortened(model, 0.5, Mesh.SAME) if halve else None
        unsettled = isinstance(model.phase.stepper, SplineStepper) and model.progress.phase_step >= model.phase.steps
        is_wild = in_time > max(WILD, aim) or (estimate.imbalance > WILD and not _is_balanced(model))
        if can_shorten and (is_wild or unsettled) and (in_time > in_space or attempt == 1):
            return self._eased(model, 0.1 if is_wild else 0.25)
        mesh = Mesh.ADAPTED if attempt < FREE_ATTEMPTS else Mesh.NARROWED
        narrows = in_space > aim and _can_narrow(model, mesh)
        # Cells that are too wide cause errors in time too, which shorter windows would not mend.
        if can_shorten and in_time > max(aim, in_space / 3 if narrows else in_space):
            return self._shortened(model, min(_stretch(model), 0.7), mesh)
        if narrows or (attempt < FREE_ATTEMPTS and _was_misjudged(model)) or (unsettled and attempt <= HALVINGS):
            return self._repeated(model, mesh)
        if not _is_balanced(model) and in_space <= aim and self.state["halvings"] < HALVINGS:
            self.state["halvings"] += 1
            return self._shortened(model, 0.25, Mesh.HALVED) if can_shorten else self._repeated(model, Mesh.HALVED)
        return None

    def _next(self, model: EquationPINN) -> Stage:
        window = model.window
        self.state["halvings"] = 0
        stretch = min(max(_stretch(model), 0.7), 3 if model.stage["attempt"] == 1 else 1.5)
        length = _step(model, 1 if model.network else stretch)
        steps = min(_more_steps(model) * window.axes[model.clock].cells, model.mesher.most_steps(window))
        return self._stepped(model, window.end, length, steps, Mesh.SAME if model.network else Mesh.ADAPTED)

    def _gives_up(self, model: EquationPINN) -> bool:
        if model.progress.note:
            return True
        window, frozen = model.window, model.timeline.frozen
        is_poor = not _is_balanced(model) or max(_errors(model)) > HOPELESS * _aim(model)
        self.state["poor"] = self.state["poor"] + 1 if is_poor and not model.network else 0
        at = f"{model.system.coordinates[model.clock]} = {window.end:.6g}"
        if self.state["poor"] >= POOR_WINDOWS:
            model.give_up(f"at {at} the shortest windows and the finest cells cannot follow the solution", None)
        elif _follows_a_jump(model):
            model.give_up(f"by {at} the solution has a jump, which splines cannot follow", None)
        elif len(frozen) >= LOOK_BACK:
            earlier = frozen[-LOOK_BACK].end
            speeds_up = window.end - model.t_start > 10 * (earlier - model.t_start)
            needed = len(frozen) + LOOK_BACK * (model.t_end - window.end) / (window.end - earlier)
            most = limits.WINDOWS if len(model.domain) == 1 else limits.PDE_WINDOWS
            crawls = needed > most and not speeds_up and len(model.domain) > 1  # an ODE may be in one of its bursts
            if crawls or len(frozen) > most:
                model.give_up(f"from {at} on, the solution would need over {most:,} windows", None)
        return bool(model.progress.note)


def _compares(model: EquationPINN) -> bool:
    """Whether the span is solved more than once."""
    if model.inverse:  # each trial would be
        return False
    return (model.problem.time is not None and not model.network) or not model.has_reference()


def _follows_a_jump(model: EquationPINN) -> bool:
    """Whether the march crawls behind a very thin front, in equations with no diffusion that could widen it."""
    recent = model.timeline.windows[-2 * JUMP_LOOK_BACK :]
    if len(recent) < 2 * JUMP_LOOK_BACK or not model.problem.is_first_order:
        return False
    axes = [[window.axes[k] for k in model.mesher.space] for window in recent]
    is_thin = all(any(axis.widths.min() < JUMP_WIDTH * (axis.high - axis.low) for axis in each) for each in axes)
    earlier, later = np.reshape([window.end - window.start for window in recent], (2, -1)).mean(1)
    widens = later > 2 * earlier  # as a fan does, which starts from a jump
    return is_thin and not widens and model.t_end - model.window.end > LOOK_BACK * later


def _interval(model: EquationPINN) -> tuple[float, float]:
    return model.window.start, model.window.end


def _aim(model: EquationPINN) -> float:
    return model.mesher.aim(_interval(model))


def _target(model: EquationPINN, interval: tuple[float, float]) -> float:
    return (SETTLED * min(model.mesher.aim(interval), COARSEST_AIM)) ** 2


def _estimate(model: EquationPINN) -> Estimate:
    assert model.window.estimate is not None
    return model.window.estimate


def _errors(model: EquationPINN) -> tuple[float, float]:
    """The estimated errors that come from the window's length, and from its cells."""
    totals = np.nan_to_num(_estimate(model).totals, nan=1.0).tolist()
    in_time = 0.0 if model.problem.time is None else totals.pop(model.problem.time)
    return in_time, max(totals, default=0.0)


def _is_balanced(model: EquationPINN) -> bool:
    most = MOST_IMBALANCE * model.mesher.leeway(_interval(model))
    return _estimate(model).imbalance <= min(IMBALANCE * _aim(model), most)


def _was_misjudged(model: EquationPINN) -> bool:
    ratios = np.divide(_estimate(model).scales.sizes, model.window.scales.sizes)
    return bool(np.abs(np.log(ratios)).max() > math.log(RESCALE))


def _can_narrow(model: EquationPINN, mesh: Mesh) -> bool:
    """Whether the limits leave room for narrower cells where the error is largest."""
    window, estimate = model.window, _estimate(model)
    k = max(model.mesher.space, key=lambda k: estimate.totals[k])
    old, new = window.axes[k], model.mesher.axes(window, _interval(model), mesh)[k]
    if mesh == Mesh.NARROWED and old.cells - len(old.joints) > NEARLY_FULL * limits.CELLS:
        return False  # cells would only be shifted to and fro
    worst = np.argmax(np.square(estimate.cells[k]) * old.widths)
    counts = np.interp(old.edges[worst : worst + 2], new.edges, np.arange(new.cells + 1))
    return bool(counts[1] - counts[0] > 1.1)


def _stretch(model: EquationPINN) -> float:
    """How many times as long the window's steps could have been."""
    window, (in_time, in_space) = model.window, _errors(model)
    allowed = max(MARGIN * _aim(model), in_space / 3)
    return (allowed / (in_time + 1e-300)) ** (1 / max(window.axes[model.clock].degree - 2, 2))


def _more_steps(model: EquationPINN) -> int:
    """How many times as many steps in time the next window may have."""
    moves = 0 if model.network else model.progress.phase_step
    if model.stage["attempt"] > 1 or moves > FAIR:
        return 1
    return 4 if moves <= EASY else 2


def _step(model: EquationPINN, times: float) -> float:
    """So many times the window's longest step."""
    return max(times * float(model.window.axes[model.clock].widths.max()), _shortest(model))


def _shortest(model: EquationPINN) -> float:
    span = model.t_end - model.t_start
    if model.network:
        return SHORTEST_FOR_NETWORK * span
    return max((SHORTEST_FOR_ODE if len(model.domain) == 1 else SHORTEST) * span, ROUNDING * abs(model.window.start))
