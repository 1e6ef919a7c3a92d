"""The other solvers in the benchmark: python scripts/peers.py SOLVER PRESET SEED SETTING. Prints the error.

deepxde: SETTING is the artificial viscosity. It follows DeepXDE's own Burgers and ODE examples, in float64:
three tanh layers, 15,000 steps of Adam, then L-BFGS. classical: SETTING is the volumes' cells, or DOP853's rtol.
"""

import gc
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import pinns
from pinns import configs
from pinns.checks.grid import relative_l2
from pinns.references.ride import classical_ride
from pinns.references.volumes import finite_volumes


def constant(value: float) -> Callable[[np.ndarray], float]:
    return lambda _: value


def deepxde(model: Any, seed: int, viscosity: float) -> Callable[[np.ndarray], np.ndarray]:
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    model.to(torch.get_default_device())  # DeepXDE takes a GPU if it sees one
    c, times = model.constants.values(), dde.geometry.TimeDomain(0, model.t_end)
    if isinstance(model, pinns.TrackPINN):

        def ride(t: Any, y: Any) -> list[Any]:
            rates = [y[:, 1], model.rates(t[:, 0], torch.stack([y[:, 0] / model.track.length, y[:, 1]]), c)[1]]
            return [dde.grad.jacobian(y, t, i=k) - rate[:, None] for k, rate in enumerate(rates)]

        starts = enumerate([model.s0, c["v0"]])
        conditions = [dde.icbc.IC(times, constant(y), lambda _, on: on, component=k) for k, y in starts]
        data, sizes = dde.data.PDE(times, ride, conditions, 256, 2), [1, 50, 50, 50, 2]
    else:
        problem, size = model.problem, len(model.variables)

        def law(xt: Any, q: Any) -> list[Any]:
            flux = problem.flux(q.T, c).T
            rates = [dde.grad.jacobian(q, xt, i=k, j=1) + dde.grad.jacobian(flux, xt, i=k, j=0) for k in range(size)]
            if viscosity:
                return [rate - viscosity * dde.grad.hessian(q, xt, component=k) for k, rate in enumerate(rates)]
            return rates

        def data_of(k: int) -> Callable[[np.ndarray], np.ndarray]:
            return lambda xt: problem.data(torch.tensor(xt[:, 0]), c)[k, :, None].numpy(force=True)

        region, conditions = dde.geometry.GeometryXTime(dde.geometry.Interval(*model.x_range), times), []
        for k in range(size):
            given = data_of(k)
            conditions.append(dde.icbc.IC(region, given, lambda _, on: on, component=k))
            if problem.periodic:
                conditions.append(dde.icbc.PeriodicBC(region, 0, lambda _, on: on, component=k))
            else:
                conditions.append(dde.icbc.DirichletBC(region, given, lambda _, on: on, component=k))
        data = dde.data.TimePDE(region, law, conditions, num_domain=2540, num_boundary=80, num_initial=160)
        sizes = [2, 20, 20, 20, size]
    peer = dde.Model(data, dde.nn.FNN(sizes, "tanh", "Glorot normal"))
    peer.compile("adam", lr=1e-3)
    peer.train(iterations=15_000, verbose=0)
    peer.compile("L-BFGS")
    peer.train(verbose=0)
    return peer.predict


def error(solver: str, preset: str, seed: int, setting: float) -> float:
    gc.disable()  # as the pinns command does while it imports
    arguments = configs.read(preset)["model"]["init_args"]
    model: Any = (pinns.TrackPINN if "track" in arguments else pinns.ShockPINN)(**arguments)
    gc.freeze()
    gc.enable()
    c = model.constants.values()
    if "track" in arguments:
        t = np.linspace(0, model.t_end, 2001)
        exact = classical_ride(model.equation, model.track, model.s0, model.t_end, c).state(t)[1]
        if solver == "deepxde":
            v = deepxde(model, seed, setting)(t[:, None])[:, 1]
        else:
            v = classical_ride(model.equation, model.track, model.s0, model.t_end, c, rtol=setting).state(t)[1]
        return float(relative_l2(v, exact))
    x = np.linspace(*model.x_range, 400_001)[1::2].copy()
    reference = model.referee.reference(c)
    exact = reference.exact(model.t_end, x)[0]
    if solver == "deepxde":
        u = deepxde(model, seed, setting)(np.c_[x, 0 * x + model.t_end])[:, 0]
    else:
        cells = int(setting)
        u = finite_volumes(reference.survey, [model.t_end], cells).means[0, 0][np.arange(len(x)) * cells // len(x)]
    return float(np.abs(u - exact).mean() * model.problem.length)


if __name__ == "__main__":
    print(error(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])))
