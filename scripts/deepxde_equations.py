"""DeepXDE beside EquationPINN on three problems of equations.yaml: python scripts/deepxde_equations.py NAME

It is set up as in its own example for Burgers' equation, in float64: three tanh layers, 15,000 steps of Adam, then
L-BFGS. Its error is the relative L2 distance from our fit, whose own error the check shows to be far smaller.
"""

import argparse
import contextlib
import io
import os
import time
from typing import Any

import numpy as np
import quietly
import torch
from equations import GROUPS, arguments_of

import pinns

os.environ["DDE_BACKEND"] = "pytorch"
import deepxde as dde
from deepxde.gradients import hessian, jacobian


def on_it(_: np.ndarray, on: bool) -> bool:
    return on


def in_time(low: float, residual: Any, start: Any, at_rest: bool = False) -> Any:
    """On [low, 1] with fixed ends. DeepXDE's points are (x, t)."""
    region = dde.geometry.GeometryXTime(dde.geometry.Interval(low, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [dde.icbc.DirichletBC(region, lambda _: 0, on_it), dde.icbc.IC(region, start, on_it)]
    if at_rest:
        conditions.append(dde.icbc.OperatorBC(region, lambda p, u, _: jacobian(u, p, j=1), lambda p, _: p[1] == 0))
    return dde.data.TimePDE(region, residual, conditions, num_domain=2540, num_boundary=80, num_initial=160)


def viscous_burgers() -> Any:
    def residual(p: Any, u: Any) -> Any:
        return jacobian(u, p, j=1) + u * jacobian(u, p, j=0) - 0.01 / np.pi * hessian(u, p)

    return in_time(-1, residual, lambda p: -np.sin(np.pi * p[:, :1]))


def wave() -> Any:
    def start(p: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * p[:, :1]) + np.sin(4 * np.pi * p[:, :1]) / 2

    return in_time(0, lambda p, u: hessian(u, p, i=1, j=1) - 4 * hessian(u, p), start, at_rest=True)


def helmholtz() -> Any:
    def residual(p: Any, u: Any) -> Any:
        forcing = (1 - 17 * np.pi**2) * torch.sin(np.pi * p[:, :1]) * torch.sin(4 * np.pi * p[:, 1:])
        return hessian(u, p) + hessian(u, p, i=1, j=1) + u - forcing

    square = dde.geometry.Rectangle([-1, -1], [1, 1])
    edges = dde.icbc.DirichletBC(square, lambda _: 0, on_it)
    return dde.data.PDE(square, residual, [edges], num_domain=2540, num_boundary=240)


PEERS = {each.__name__: each for each in (viscous_burgers, wave, helmholtz)}


def compare(name: str, seed: int) -> str:
    began, model = time.process_time(), pinns.EquationPINN(**arguments_of(GROUPS["standard"][name]))
    quietly.fit(model)
    ours, began = time.process_time() - began, time.process_time()

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    peer = dde.Model(PEERS[name](), dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
    peer.compile("adam", lr=1e-3)
    peer.train(iterations=15_000, verbose=0)
    peer.compile("L-BFGS")
    peer.train(verbose=0)
    theirs = time.process_time() - began

    points = np.random.default_rng(0).uniform(*np.transpose(list(model.domain.values())), (20_000, 2))
    truth = pinns.Solution(model)(*points.T)
    found = peer.predict(points[:, ::-1].copy() if "t" in model.domain else points)
    error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
    return f"{name}: pinns {ours:.1f} s with its check, {model.progress.message} DeepXDE {theirs:.0f} s, {error:.1e}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=PEERS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with contextlib.redirect_stdout(io.StringIO()):
        line = compare(given.name, given.seed)
    print(line)
