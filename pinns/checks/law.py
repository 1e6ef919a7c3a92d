"""Holds a fitted law against a classical solution."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.relaxation import Relaxation
from pinns.ansatz.timeline import Timeline
from pinns.checks import law_plots as plots
from pinns.checks.grid import Fit
from pinns.checks.law_plots import Profile
from pinns.checks.metrics import L1Error, L2Error, ResidualVariance, ShockLocationError, strongest_jump
from pinns.checks.outcome import Outcome, worst_case
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.sampling import equidistribute
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem
from pinns.references.exact import Exact, exact_solution
from pinns.references.finite_volume import finite_volume
from pinns.training.progress import Progress

TIMES = 4
MOST_CELLS = 6400
RATE_STAGES = 5


class LawFit(Fit, Protocol):
    problem: Problem
    x_range: tuple[float, float]
    progress: Progress
    timeline: Timeline[Relaxation]

    def window_history(self) -> list[dict[str, float]]: ...

    def conserved(self, points: Tensor) -> Tensor: ...

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]: ...


class Referee:
    def __init__(self, model: LawFit, cells: int) -> None:
        self.model, self.cells = model, cells
        self._exact: dict[tuple[float, ...], Exact | None] = {}
        self._volumes: dict[tuple[float, ...], Tensor] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_exact": {}}

    def points(self, t: float | Tensor, x: Tensor, c: dict[str, float]) -> Tensor:
        return self.model.constants.points(c, torch.zeros_like(x) + t, x)

    def exact(self, c: dict[str, float]) -> Exact | None:
        if (key := tuple(c.values())) not in self._exact:
            self._exact[key] = exact_solution(self.model.problem, dict(c))
        return self._exact[key]

    def volumes(self, c: dict[str, float], times: list[float], cells: int) -> Tensor:
        if (key := (*c.values(), *times, cells)) not in self._volumes:
            self._volumes[key] = finite_volume(self.model.problem, dict(c), times, cells).clone()
        return self._volumes[key]

    def times(self) -> list[float]:
        return [self.model.solved()["t"][1] * (k + 1) / TIMES for k in range(TIMES)]

    def profile(self, k: int, c: dict[str, float], cells: int, size: int = 8000) -> Profile:
        """At the k-th of `times`. The points gather at the layers of both solutions, so no layer is too thin."""
        model, t, exact = self.model, self.times()[k], self.exact(c)

        def fit(x: Tensor) -> Tensor:
            return in_chunks(model.conserved, self.points(t, x, c)).cpu()

        def both(x: Tensor) -> Tensor:
            return (torch.stack([fit(x[0]), *([exact(t, x[0])] if exact else [])]) / model.problem.scale).view(
                -1, *x.shape
            )

        faces = equidistribute(both, *model.x_range, linspace(0, 1, size + 1)[None], cells=size // 8)[0][0]
        if exact:
            x = (faces[1:] + faces[:-1]) / 2
            return Profile(t, x, faces.diff(), fit(x), exact(t, x))
        even = linspace(*model.x_range, cells + 1)
        faces = torch.cat([faces.clamp(*model.x_range), even]).sort().values
        amount = torch.nn.functional.pad((fit((faces[1:] + faces[:-1]) / 2) * faces.diff()).cumsum(1), (1, 0))
        means = amount[:, torch.searchsorted(faces, even)].diff() / even.diff()
        return Profile(t, (even[1:] + even[:-1]) / 2, even.diff(), means, self.volumes(c, self.times(), cells)[k])

    def measures(self, profile: Profile, c: dict[str, float]) -> dict[str, float]:
        """Of the first variable."""
        model, u, reference = self.model, profile.fit[0], profile.reference[0]
        found = {"l1": L1Error()(u, reference, profile.dx), "l2": L2Error()(u, reference, profile.dx)}
        if (shock := strongest_jump(reference, profile.x)) is not None:
            found["shock_location"] = ShockLocationError()(u, reference, profile.x)
            points = self.points(profile.t, profile.x, c)
            residual = in_chunks(lambda p: model.residuals("interior", p)["relaxation"], points)[0].cpu()
            near = model.problem.length / 40
            found["residual_variance"] = ResidualVariance()(residual, profile.x, profile.dx, shock[0], near)
        return {name: float(value) for name, value in found.items()}

    def glance(self) -> Outcome:
        c = self.model.constants.values()
        profile = self.profile(TIMES - 1, c, self.cells, size=2000)
        return Outcome(
            None,
            errors=self.measures(profile, c),
            draw=partial(plots.stage, profile, self.model.progress.stage.summary()),
        )

    def judge(self, c: dict[str, float]) -> tuple[float, float, list[Profile]]:
        """The worst relative L1 error over variables and times, the reference's own, and the profiles."""
        model, cells = self.model, self.cells
        while True:
            profiles = [self.profile(k, c, cells) for k in range(TIMES)]
            size = self._size(profiles, c)
            error = float((torch.stack([(p.fit - p.reference).abs() @ p.dx for p in profiles]) / size).max())
            if self.exact(c):
                return error, 0.0, profiles
            # The error of first order at jumps is about the change from half as many cells, averaged in pairs.
            fine, coarse = (self.volumes(c, self.times(), n) for n in (cells - cells % 2, cells // 2))
            change = (fine.unflatten(2, (-1, 2)).mean(3) - coarse).abs().mean(2) * model.problem.length
            uncertainty = float((change / size).max())
            if not abs(error - model.tolerance) < uncertainty or 2 * cells > MOST_CELLS:
                return error, uncertainty, profiles
            cells *= 2

    def _size(self, profiles: list[Profile], c: dict[str, float]) -> Tensor:
        """Each variable's L1 norm, but no more than its range times the length: an offset must not hide an error."""
        problem = self.model.problem
        start = problem.data(linspace(*problem.x_range, 4001)[:-1], dict(c))
        states = torch.cat([start, *(p.reference for p in profiles)], 1)
        norms = [start.abs().mean(1) * problem.length, *(p.reference.abs() @ p.dx for p in profiles)]
        norm, spread, scale = torch.stack(norms).amax(0), states.amax(1) - states.amin(1), problem.scale[:, 0]
        norm = torch.minimum(norm, torch.maximum(spread, scale) * problem.length)
        return torch.where(states.abs().amax(1) > 1e-6 * scale, norm, scale * problem.length)

    def final(self) -> Outcome:
        model = self.model
        (error, uncertainty, profiles), c, among = worst_case(model.constants, self.judge, lambda verdict: verdict[0])
        against = "the exact solution" if self.exact(c) else f"WENO5 on {len(profiles[0].x)} cells"
        errors, rate, lines = self.measures(profiles[-1], c), self.rate(), []
        lines.append(
            f"at t = {profiles[-1].t:g}: " + ", ".join(f"{k.replace('_', ' ')} {v:.2e}" for k, v in errors.items())
        )
        if rate:
            lines.append(f"slope of the error against epsilon: L1 {rate['l1']:.2f}, L2 {rate['l2']:.2f}")

        def solution(t: Tensor, x: Tensor) -> Tensor:
            return in_chunks(model, self.points(t, x, c)).cpu()

        t, x = torch.cartesian_prod(linspace(0, profiles[-1].t, 2 * TIMES + 1), linspace(*model.x_range, 501)).T
        columns = [t, x, *self.points(t, x, c)[2:].cpu(), *solution(t, x)]
        names = ["t", "x", *model.constants.ranges, *model.variables]
        primitive: Callable[[Tensor], Tensor] = partial(model.problem.primitive, c=dict(c))
        return Outcome(
            error,
            f"relative L1 against {against}{among}",
            uncertainty,
            errors,
            {"rate": rate, "windows": len(model.timeline.windows), "reference": against},
            lines,
            {name: column.numpy() for name, column in zip(names, columns, strict=True)},
            partial(plots.solution, model.variables, profiles, primitive, solution, self._last_window(), rate),
            "Try a smaller epsilon_end, a larger width, more points or another seed.",
        )

    def _last_window(self) -> list[dict[str, float]]:
        return [stage for stage in self.model.window_history() if stage.get("l1")]

    def rate(self) -> dict[str, float]:
        """The slopes of log error against log epsilon over the last stages."""
        stages = self._last_window()[-RATE_STAGES:]
        if len({stage["epsilon"] for stage in stages}) < 3:
            return {}
        logs = {name: np.log([stage[name] for stage in stages]) for name in ("epsilon", "l1", "l2")}
        return {name: float(np.polyfit(logs["epsilon"], logs[name], 1)[0]) for name in ("l1", "l2")}
