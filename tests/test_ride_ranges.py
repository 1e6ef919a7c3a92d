"""Whole rides over ranges of their constants, against closed forms."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import fit, metrics
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.optimize import brentq

import pinns
from pinns import InputError, TrackPINN

FREE = {"drag_linear": 0, "drag_quadratic": 0}
G = 9.81
LEVEL = {"x": "100*u", "z": "0"}


def test_trains_that_finish_and_trains_that_stall(capsys):
    """On level track, v² = (v0² + c) exp(-2 k s / m) - c, with c = friction g m / k."""
    ranges = {"mass": [200, 2000], "friction": [0.01, 0.08]}
    solution, found = fit(TrackPINN(LEVEL, drag_linear=0, drag_quadratic=1, v0=12, t_end=60, ranges=ranges))

    def truth(s, mass, friction):
        c = friction * G * mass
        v = ((144 + c) * torch.exp(-2 * s / mass) - c).sqrt()
        return torch.stack([mass / c.sqrt() * (torch.atan(12 / c.sqrt()) - torch.atan(v / c.sqrt())), v], -1)

    s, mass, friction = (
        torch.rand(200, dtype=torch.float64) * size + low for size, low in ((100, 0), (1800, 200), (0.07, 0.01))
    )
    got = solution.by_distance(s.numpy(), mass=mass.numpy(), friction=friction.numpy())
    assert np.isnan(got).any()
    np.testing.assert_allclose(got, truth(s, mass, friction), rtol=1e-3)

    arguments = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (80.0, 700.0, 0.03)]
    ours = solution.by_distance(arguments[0], mass=arguments[1], friction=arguments[2])[0]
    for got, expected in zip(ours, truth(*arguments), strict=True):
        gradients = (torch.stack(torch.autograd.grad(each, arguments, retain_graph=True)) for each in (got, expected))
        np.testing.assert_allclose(*gradients, rtol=1e-3)

    t, v = ours.tolist()
    assert solution(t, mass=700, friction=0.03)[0] == pytest.approx([0.8, v], rel=1e-6)
    assert np.isnan(solution(59, mass=700, friction=0.03)).all()
    inputs = tuple(torch.tensor([value], dtype=torch.float64) for value in (t, 700, 0.03))
    exported = torch.export.export(solution.module(), inputs).module()
    assert exported(*inputs)[0].tolist() == pytest.approx([0.8, v], rel=1e-6)
    with pytest.raises(InputError, match="mass = 100 is outside"):
        solution.by_distance(1, mass=100, friction=0.03)

    (part,) = found["stalls"]
    assert part["s"][0] == pytest.approx(100 * math.log(1 + 144 / (16 * G)), rel=1e-4)
    assert part["within"]["friction"] == pytest.approx([144 / (math.e - 1) / (200 * G), 0.08], abs=0.003)
    summary = capsys.readouterr().out
    assert "STALLS between 65.1 and" in summary and "the corners that do not stall" in summary


def test_sections_whose_speed_and_force_range():
    sections = [
        {"kind": "lift", "start": 0, "end": 10, "speed": 2},
        {"kind": "launch", "start": 10, "end": 50, "speed": "top", "force": "push"},
        {"kind": "brake", "start": 60, "end": 100, "speed": 6, "force": 0.8},
    ]
    ranges = {"top": [15, 22], "push": [0.4, 1.0]}
    fit(
        TrackPINN(
            LEVEL,
            **FREE,
            friction=0.02,
            v0=0,
            t_end=60,
            sections=sections,
            constants={"top": 20, "push": 1},
            ranges=ranges,
        )
    )
    top, push = np.random.default_rng(0).uniform([15, 0.4], [22, 1], (50, 2)).T
    launched = np.minimum(4 + 80 * G * (push - 0.02), top**2)
    braking = (launched - 0.4 * G - 36) / (1.64 * G)
    solution = pinns.load("run")
    np.testing.assert_allclose(solution.by_distance(10, top=top, push=push), [[5, 2]] * 50, rtol=1e-6)
    np.testing.assert_allclose(solution.by_distance(50, top=top, push=push)[:, 1] ** 2, launched, rtol=1e-6)
    np.testing.assert_allclose(
        solution.by_distance(100, top=top, push=push)[:, 1] ** 2, 36 - 0.04 * G * (40 - braking), rtol=1e-6
    )


def test_friction_by_load_over_a_crest_where_some_trains_are_weightless():
    """On a circle of radius 20, the load is |cos(angle) - v² / 20 g|. The slowest trains stall before the top."""
    arc, ranges = {"x": "20*sin(u - 0.5)", "z": "20*cos(u - 0.5)"}, {"v0": [5, 20]}
    model = TrackPINN(arc, **FREE, friction=0.05, friction_model="load", t_end=20, ranges=ranges, tolerance=0.02)
    solution, _ = fit(model)
    v0 = np.linspace(9, 20, 23)

    def by_distance(s, energy):
        angle = s / 20 - 0.5
        return G * math.sin(angle) - 0.05 * np.abs(G * math.cos(angle) - energy / 10)

    energy = solve_ivp(by_distance, (0, 20), v0**2 / 2, rtol=1e-10).y[:, -1]
    np.testing.assert_allclose(solution.by_distance(20, v0=v0)[:, 1], np.sqrt(2 * energy), rtol=3e-4)
    assert np.isnan(solution.by_distance(20, v0=6)).all()


def test_a_short_ride_in_time_answers_by_distance_too():
    solution, _ = fit(TrackPINN(LEVEL, **FREE, friction=0.1, t_end=1, ranges={"v0": [4, 6]}))
    v0 = torch.tensor([4.0, 6.0], dtype=torch.float64, requires_grad=True)
    t, v = solution.by_distance(4.0, v0=v0).T
    assert t[0].isnan()
    assert v[1].item() == pytest.approx(math.sqrt(36 - 0.8 * G), rel=1e-4)
    assert torch.autograd.grad(t[1], v0)[0][1].item() == pytest.approx((1 - 6 / v[1].item()) / (0.1 * G), rel=1e-2)


def test_the_highest_hill_that_the_lightest_train_clears():
    example = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "examples" / "highest_hill.py"))

    def slowest(h):
        """The equation in v²/2 is linear, so an integrating factor solves it."""
        u = np.linspace(0, 0.8, 80_001)
        z = 30 * np.exp(-((u / 0.2) ** 2)) + h * np.exp(-(((u - 0.65) / 0.12) ** 2))
        s = np.r_[0, np.hypot(300 * np.diff(u), np.diff(z)).cumsum()]
        growth = np.exp(2 * 2 / 2000 * s)
        energy = (4.5 - G * cumulative_trapezoid(growth, z + 0.02 * s, initial=0)) / growth
        return energy[u > 0.5].min() - 2

    assert example["h"].item() == pytest.approx(brentq(slowest, 15, 30), abs=1e-3)
    assert metrics("runs/hill")["stalls"][0]["within"]["h"][1] == 30


def test_a_resumed_sweep_over_a_family_of_tracks_is_the_same_bit_for_bit():
    def model():
        torch.manual_seed(0)
        lift = {"kind": "lift", "start": 0, "end": 10, "speed": 3}
        return TrackPINN({"x": "60*u", "z": "h*(1 - u)**2"}, sections=[lift], constants={"h": 5}, ranges={"h": [4, 6]})

    whole, _ = fit(model(), "whole")
    with pytest.raises(pinns.FitError, match="interrupted"):
        fit(model(), "cut", max_epochs=3)
    fit(model(), "cut", ckpt_path="cut/last.ckpt")
    found = pinns.load("cut").by_distance(20, h=[4, 5, 6])
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, whole.by_distance(20, h=[4, 5, 6]))
