"""Pictures of a fitted law."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pinns.checks.law_comparison import Comparison, Profile, Reference, Sampled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SERIES = 600  # times at which the gauges are drawn


def stage(profile: Profile, settings: dict[str, float], figure: Figure) -> None:
    figure.set_size_inches(5, 3)
    axes = figure.subplots()
    axes.plot(profile.x, profile.fit[0], "C0", profile.x, profile.reference[0], "k:")
    axes.set_title(f"ε = {settings['epsilon']:.2g}, t = {profile.t:.3g} (dotted: reference)", y=1)
    axes.locator_params(nbins=4)


@dataclass
class Picture:
    """A row for the water level over any bed, and one for each variable; then the flow at the gauges, and the error."""

    reference: Reference
    fit: Sampled
    solution: Callable[[np.ndarray, np.ndarray], np.ndarray]  # t, x -> the law's variables
    comparison: Comparison
    stages: list[dict[str, float]]
    rate: dict[str, float]

    @np.errstate(all="ignore")
    def draw(self, figure: Figure) -> None:
        statement, profiles = self.reference.statement, self.comparison.profiles
        variables, last = statement.law.variables, profiles[-1]
        has_bed = "bed" in statement.functions and variables[0] == "h"
        count = len(variables) + has_bed + 1
        height = 2.8 * count
        figure.set_size_inches(12, height)
        margins = {"left": 0.07, "right": 0.97, "bottom": 0.55 / height, "top": 1 - 0.3 / height}
        *rows, (flows, errors) = figure.subplots(count, 2, gridspec_kw={"hspace": 0.3, **margins})
        t, x = np.meshgrid(np.linspace(0, last.t, 200), np.linspace(*statement.x_range, 300), indexing="ij")
        field = self.solution(t.ravel(), x.ravel()).reshape(-1, *t.shape)
        halfway = min(profiles, key=lambda profile: abs(profile.t - last.t / 2))
        busiest = max(profiles, key=lambda profile: np.ptp(profile.reference[0]))
        if np.ptp(halfway.reference[0]) < 0.1 * np.ptp(busiest.reference[0]):  # a short event lies elsewhere in time
            halfway = busiest
        if has_bed:
            along, in_time = rows.pop(0)
            self._levels(along, in_time, t, x, field[0])
        for k, (name, (left, right)) in enumerate(zip(variables, rows, strict=True)):
            for profile in (halfway, last):
                left.plot(
                    profile.x, self.solution(profile.t + 0 * profile.x, profile.x)[k], label=f"t = {profile.t:.4g}"
                )
                left.plot(profile.x, self._variables(profile)[k], "k:", label="reference" if profile is last else None)
            left.set(xlabel="x", ylabel=name)
            image = right.imshow(field[k], origin="lower", extent=(*statement.x_range, 0, last.t), aspect="auto")
            figure.colorbar(image, label=name)
            right.set(xlabel="x", ylabel="t")
        rows[0][0].legend(loc="best")
        self._flows(flows)
        if self.rate:
            self._rate(errors)
        else:
            self._errors(errors)

    def _levels(self, along: Axes, in_time: Axes, t: np.ndarray, x: np.ndarray, depth: np.ndarray) -> None:
        """The water over its bed, from the depth on a grid [times, places]."""
        bed = self.reference.survey.balance.scope(x.ravel(), t.ravel())["bed"].reshape(x.shape)
        level = bed + depth
        along.fill_between(x[-1], bed.min(), bed[-1], color="0.7", label="bed")
        along.plot(x[-1], level[-1], "C1", label=f"t = {t[-1, 0]:.4g}")
        along.plot(x[-1], level.max(0), "C3--", linewidth=1, label="the highest")
        along.set(xlabel="x", ylabel="water level")
        along.legend(loc="best")
        for k, column in enumerate(np.linspace(0, x.shape[1] - 1, len(self.reference.gauges)).astype(int)):
            in_time.plot(t[:, column], level[:, column], f"C{k}", linewidth=1, label=f"x = {x[0, column]:.4g}")
        in_time.set(xlabel="t", ylabel="water level")
        in_time.legend(loc="upper right", fontsize="small")

    def _variables(self, profile: Profile) -> np.ndarray:
        balance = self.reference.survey.balance
        return balance.law.primitive(balance.hold(profile.reference), balance.scope(profile.x, profile.t))

    def _flows(self, axes: Axes) -> None:
        reference, flows = self.reference, self.comparison.reference_flows
        times = np.array([0, *(profile.t for profile in self.comparison.profiles)])
        t = np.union1d(np.linspace(0, times[-1], SERIES), reference.survey.time_outline[:SERIES].clip(0, times[-1]))[1:]
        for k, place in enumerate(reference.gauges):
            axes.plot(t, self.fit.flows(t, place + 0 * t)[0], f"C{k}", linewidth=1, label=f"x = {place:.4g}")
            if flows is not None:
                axes.plot((times[1:] + times[:-1]) / 2, flows[:, 0, k], f"C{k}.", markersize=4)
        title = "dots: the reference's means between the times of the check" if flows is not None else ""
        axes.set(xlabel="t", ylabel=f"flow of {reference.statement.quantities[0]}")
        axes.set_title(title, fontsize="small", y=1)
        axes.legend(loc="upper right", fontsize="small")

    def _errors(self, axes: Axes) -> None:
        found = self.comparison
        axes.plot([profile.t for profile in found.profiles], found.by_time, ".-", label="profiles")
        for style, name in (("C1--", "flows"), ("C2:", "balance")):
            if name in found.errors:
                axes.plot([0, found.profiles[-1].t], [found.errors[name]] * 2, style, label=f"{name}, the largest")
        axes.set(xlabel="t", ylabel="relative error", ylim=(0, None))
        axes.ticklabel_format(axis="y", scilimits=(-2, 2))
        axes.legend(loc="upper left", fontsize="small")

    def _rate(self, axes: Axes) -> None:
        epsilon = np.array([each["epsilon"] for each in self.stages])
        for name, slope in self.rate.items():
            errors = [each[name] for each in self.stages]
            axes.loglog(epsilon, errors, "o-", label=f"{name.upper()}, last slope {slope:.2f}")
        axes.loglog(epsilon, self.stages[0]["l2"] * (epsilon / epsilon[0]) ** 0.25, "k--", label="ε^(1/4)")
        axes.set(xlabel="ε", ylabel="error")
        axes.minorticks_off()
        axes.legend()
