"""The check of a fitted law: its verdict, its further measures, its table and its picture."""

from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.moving.form import MovingForm
from pinns.ansatz.moving.march import march_to_the_end
from pinns.checks import law_plots as plots
from pinns.checks.grid import Fit
from pinns.checks.law_comparison import Comparison, Line, Profile, Reference, Sampled, compare
from pinns.checks.metrics import L1Error, L2Error, ResidualVariance, ShockLocationError, strongest_jump
from pinns.checks.outcome import Outcome, worst_case
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.sampling import equidistribute
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.statement import Statement
from pinns.training.progress import Progress

RATE_STAGES = 5
GLANCE_CELLS = 800
LINE_POINTS = 2000  # that stand for a deep network at one time
TABLE_TIMES, TABLE_PLACES = 9, 501


class LawFit(Fit, Protocol):
    statement: Statement
    progress: Progress

    @property
    def moving(self) -> Any: ...

    def window_history(self) -> list[dict[str, float]]: ...

    def conserved(self, points: Tensor) -> Tensor: ...

    def flows(self, points: Tensor) -> Tensor: ...

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]: ...


class Referee:
    def __init__(self, model: LawFit, cells: int | None) -> None:
        self.model, self.cells = model, cells
        self._references: dict[tuple[float, ...], Reference] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_references": {}}

    def reference(self, c: dict[str, float]) -> Reference:
        """Only the last is kept, as it holds whole solutions."""
        if (key := tuple(c.values())) not in self._references:
            self._references = {key: Reference(self.model.statement, c)}
        return self._references[key]

    def points(self, t: Any, x: Any, c: dict[str, float]) -> Tensor:
        t, x = torch.broadcast_tensors(*(torch.as_tensor(each, dtype=torch.float64) for each in (t, x)))
        return self.model.constants.points(c, t, x)

    def sampled(self, c: dict[str, float]) -> Sampled:
        model, statement = self.model, self.model.statement
        scale = torch.from_numpy(self.reference(c).survey.scale)

        def line(t: float) -> tuple[np.ndarray, np.ndarray]:
            if model.moving:
                return model.moving.line(t)

            def state(x: Tensor) -> Tensor:
                return in_chunks(model.conserved, self.points(t, x[0], c)).cpu()

            quantiles = linspace(0, 1, LINE_POINTS + 1)[None]
            x, _ = equidistribute(
                lambda x: (state(x) / scale)[:, None], *statement.x_range, quantiles, LINE_POINTS // 4
            )
            return x[0].numpy(), state(x).numpy()

        def flows(t: np.ndarray, x: np.ndarray) -> np.ndarray:
            return in_chunks(model.flows, self.points(t, x, c)).cpu().numpy()

        def again(finer: float) -> Line | None:
            second = MovingForm(statement, c, finer * model.moving.finer)
            return None if march_to_the_end(second) else second.line

        return Sampled(line, flows, again if model.moving else None)

    def last_profile(self, c: dict[str, float], cells: int) -> Profile:
        return self.reference(c).profile(self.sampled(c), self.model.solved()["t"][1], cells)

    def measures(self, profile: Profile, c: dict[str, float]) -> dict[str, float]:
        """Of the first variable."""
        model = self.model
        x, dx, u, reference = map(torch.tensor, (profile.x, profile.dx, profile.fit[0], profile.reference[0]))
        found = {"l1": L1Error()(u, reference, dx), "l2": L2Error()(u, reference, dx)}
        if (shock := strongest_jump(reference, x)) is not None:
            found["shock_location"] = ShockLocationError()(u, reference, x)
        if shock is not None and not model.moving:
            residual = in_chunks(lambda p: model.residuals("interior", p)["relaxation"], self.points(profile.t, x, c))
            near = model.statement.length / 40
            found["residual_variance"] = ResidualVariance()(residual[0].cpu(), x, dx, shock[0], near)
        # A shock that is just leaving may have no place in the fit.
        return {name: float(value) for name, value in found.items() if not value.isinf()}

    def glance(self) -> Outcome:
        c = self.model.constants.values()
        try:
            profile = self.last_profile(c, min(self.cells or GLANCE_CELLS, GLANCE_CELLS))
        except FloatingPointError:
            return Outcome(None)
        draw = partial(plots.stage, profile, self.model.progress.stage.summary())
        return Outcome(None, errors=self.measures(profile, c), draw=draw)

    def compare(self, c: dict[str, float]) -> Comparison:
        model = self.model
        return compare(self.sampled(c), self.reference(c), model.solved()["t"][1], model.tolerance, self.cells)

    def final(self) -> Outcome:
        model, until = self.model, self.model.solved()["t"][1]
        if until < model.statement.t_end and model.moving:  # the march has said why it stopped
            return Outcome(None, table=self._table(model.constants.values()), remedy="")
        try:
            found, c, among = worst_case(model.constants, self.compare, lambda comparison: comparison.error)
        except FloatingPointError as error:
            return Outcome(None, str(error), table=self._table(model.constants.values()))
        errors, stages = self.measures(found.profiles[-1], c), self._stages()
        rate = _rate(stages[-RATE_STAGES:])
        lines = [f"errors over all {len(found.profiles)} times: {_listed(found.errors)}"]
        if found.remark:
            lines.append(found.remark)
        lines.append(f"at t = {until:g}: {_listed(errors)}")
        if rate:
            lines.append(f"slope of the error against epsilon: L1 {rate['l1']:.2f}, L2 {rate['l2']:.2f}")
        picture = plots.Picture(self.reference(c), self.sampled(c), partial(self._solution, c=c), found, stages, rate)
        return Outcome(
            found.error,
            f"relative L1 against {found.against}{among}",
            found.uncertainty,
            errors | {name: float(error) for name, error in found.errors.items()},
            {"rate": rate, "reference": found.against},
            lines,
            self._table(c),
            picture.draw,
            warnings=[words for edge in self.reference(c).survey.edges if (words := edge.surplus())],
            objections=self._lacking_conditions(found, c) if found.error > model.tolerance else [],
        )

    def _lacking_conditions(self, found: Comparison, c: dict[str, float]) -> list[str]:
        """Two solvers may each make up their own value for one that an edge does not give."""
        for profile, edge in product(found.profiles, self.reference(c).survey.edges):
            if lack := edge.lack(profile.reference[:, -edge.side, None], profile.t):
                return [f"from t = {profile.t:.4g} on, {lack}"]
        return []

    def _solution(self, t: np.ndarray, x: np.ndarray, c: dict[str, float]) -> np.ndarray:
        return in_chunks(self.model, self.points(t, x, c)).cpu().numpy()

    def _table(self, c: dict[str, float]) -> dict[str, np.ndarray]:
        model, solved = self.model, self.model.solved()
        t, x = torch.cartesian_prod(linspace(*solved["t"], TABLE_TIMES), linspace(*solved["x"], TABLE_PLACES)).T.numpy()
        columns = [*self.points(t, x, c).cpu().numpy(), *self._solution(t, x, c)]
        return dict(zip(["t", "x", *model.constants.ranges, *model.variables], columns, strict=True))

    def _stages(self) -> list[dict[str, float]]:
        return [stage for stage in self.model.window_history() if stage.get("l1")]


def _rate(stages: list[dict[str, float]]) -> dict[str, float]:
    """The slopes of log error against log epsilon."""
    if len({stage["epsilon"] for stage in stages}) < 3:
        return {}
    logs = {name: np.log([stage[name] for stage in stages]) for name in ("epsilon", "l1", "l2")}
    return {name: float(np.polyfit(logs["epsilon"], logs[name], 1)[0]) for name in ("l1", "l2")}


def _listed(errors: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.2e}" for name, value in errors.items())
