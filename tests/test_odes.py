"""ODEPINN finds its own scales, and stays on the right branch of a stiff problem."""

import math

import numpy as np
import pytest
import torch
from conftest import fit

import pinns
from pinns.references.stiff import choose_integrator


def ode(start, t_end, rates, **settings):
    class Own(pinns.ODEPINN):
        def rates(self, t, y, c):
            return torch.stack(rates(t, *y, **c))

    return Own(start, t_end, **settings)


def robertson(t, a, b, c):
    return [1e4 * b * c - 0.04 * a, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b]


def test_stiff_kinetics_stay_positive():
    solution, found = fit(ode({"a": 1.0, "b": 0.0, "c": 0.0}, 40, robertson, tolerance=1e-7))
    assert solution(40.0)[0] == pytest.approx([0.71582707, 9.1855348e-6, 0.28416375], rel=1e-6)
    assert solution(np.geomspace(1e-6, 40, 500))[:, 1].min() > 0
    assert found["status"] == "ok"


@pytest.mark.parametrize("size", [1e-12, 8e6])
def test_growth_from_a_small_seed_in_any_units(size):
    solution, _ = fit(ode({"y": 1e-7 * size}, 300, lambda t, y: [0.1 * y * (1 - y / size)]))
    t = np.linspace(0, 300, 50)
    np.testing.assert_allclose(solution(t)[:, 0], size / (1 + (1e7 - 1) * np.exp(-0.1 * t)), rtol=1e-5)


def test_a_tiny_input_that_is_switched_on():
    solution, _ = fit(ode({"y": 0.0}, 3, lambda t, y: [1e-9 * (t > 1.1).double() - y]))
    assert solution(3.0)[0, 0] == pytest.approx(1e-9 * (1 - math.exp(-1.9)), rel=1e-4, abs=0)


def test_only_a_stiff_problem_gets_the_stiff_reference():
    assert choose_integrator(lambda t, y: np.array(robertson(t, *y)), (0, 40), np.array([1.0, 0, 0])).method == "LSODA"
    assert choose_integrator(lambda t, y: np.array([y[1], -y[0]]), (0, 40), np.array([1.0, 0])).method == "DOP853"
