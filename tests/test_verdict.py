"""What must not end `ok`, and what the check must not miss."""

import numpy as np
import pytest
import torch
from conftest import fit, metrics

import pinns
from pinns import FitError, InputError
from pinns.checks.verdict import judge


class Throw(pinns.ODEPINN):
    def __init__(self, t_end, speeds):
        super().__init__({"z": 5.0, "v": "v0"}, t_end, constants={"v0": 0}, ranges={"v0": speeds}, pace=1)

    def rates(self, t, y, c):
        return torch.stack([y[1], -10 + 0 * t])

    def guards(self, y):
        return {"landed": y[0]}


def test_an_event_inside_a_range_is_refused():
    with pytest.raises(InputError, match=r"ranges: at v0 = 0 .* landed after 1\b"):
        fit(Throw(1.2, [0, 10]))


class Spoilt(pinns.PINN):
    """Right but for the very end of its range."""

    def __init__(self):
        super().__init__({"t": (0, 1)}, ["y"], {"k": 1}, ranges={"k": [1, 2]})

    def forward(self, points):
        return points[:1] * points[1:] * (1 + (points[1:] > 1.999))

    def reference(self, points, constants):
        return points[0] * constants["k"]


def test_the_ends_of_a_range_are_checked():
    assert Spoilt().check().error == pytest.approx(1)


def test_a_range_without_a_reference_says_so():
    model = Spoilt()
    model.reference = lambda points, constants: None
    assert judge(model.check(), 1e-3, True, "").message == "NOT CHECKED, since the model has no `reference`."


class Cooling(pinns.ODEPINN):
    def __init__(self, bounds):
        super().__init__({"y": 1.0}, 2, constants={"k": 1}, unknown={"k": bounds}, measurements="cooling.csv")

    def rates(self, t, y, c):
        return -c["k"] * y


def test_a_fit_that_runs_to_a_bound_is_not_ok():
    t = np.linspace(0.1, 2, 9)
    np.savetxt("cooling.csv", np.c_[t, np.exp(-1.1 * t)], delimiter=",", header="t,y", comments="")
    with pytest.raises(FitError, match="k ended at one of its bounds"):
        fit(Cooling([0.5, 1]))
    assert metrics()["status"] == "inaccurate"
    assert "bounds" in metrics()["warnings"][0]


class Dose(pinns.ODEPINN):
    """Two units are given in a ten-thousandth of the span."""

    def __init__(self, smooth):
        super().__init__({"y": 1.0}, t_end=100)
        self.smooth = smooth

    def rates(self, t, y, c):
        offset = (t - 33.3) / 0.005
        return -y / 50 + (torch.exp(-(offset**2)) * 400 / np.pi**0.5 if self.smooth else 200.0 * (offset.abs() < 1))


@pytest.mark.parametrize("smooth", [True, False])
def test_a_short_pulse_in_the_rates_is_seen_by_the_fit_and_by_the_reference(smooth):
    expected = np.exp(-2) + 2 * np.exp(-66.7 / 50)
    solution, _ = fit(Dose(smooth))
    assert solution(100.0)[0, 0] == pytest.approx(expected, rel=1e-5)
    assert solution.model.reference(np.array([[100.0]]), {})[0, 0] == pytest.approx(expected, rel=1e-6)
