"""Jets, Jacobians and optimisers against autograd and closed forms."""

import pytest
import torch
from conftest import COASTER, SHOCK

import pinns
from pinns import MLP, Jet
from pinns.datamodules import IntervalDataModule, Sampler, ShockDataModule
from pinns.numerics.sampling import equidistribute
from pinns.training import objective
from pinns.training.objective import Linearised, Objective, Points
from pinns.training.phases import Phase
from pinns.training.steppers.base import Tuning
from pinns.training.steppers.gauss_newton import GaussNewton

CPU = torch.device("cpu")


def own_network():
    return torch.nn.Sequential(torch.nn.Linear(2, 5), torch.nn.GELU(), torch.nn.Linear(5, 1)).double()


def expressions():
    plain, cornered, own = MLP(2, 1, 6, 2), MLP(2, 1, 6, 3, corners=True), own_network()
    return {
        "arithmetic": lambda t, x: (2 - t * x) ** 3 / (1 + x * x) - 1 / (t + 2),
        "functions": lambda t, x: (t * x).sin() * x.cos() + (t - x).exp().tanh() + (x - t).softplus(3.0),
        "tanh network": plain,
        "corner network": cornered,
        "own network": lambda t, x: Jet.cat([t * x, x.sin()]).through(own),
    }


@pytest.mark.parametrize("name", expressions())
def test_jets_match_autograd(name):
    function, points = expressions()[name], torch.rand(2, 9, dtype=torch.float64, requires_grad=True)
    jet = function(*Jet.variables(points, curvature=(-1, 2.5)))
    (first,) = torch.autograd.grad(jet.value.sum(), points, create_graph=True)
    tt, xx = (torch.autograd.grad(first[k].sum(), points, retain_graph=True)[0][k] for k in range(2))
    torch.testing.assert_close(torch.cat(jet.first), first)
    torch.testing.assert_close(jet.second[0], 2.5 * xx - tt)


def small_objective(name):
    small = {"width": 4, "depth": 2}
    with open("data.csv", "w") as file:
        file.write("t,x,rho,v\n0.1,0.1,0.5,1\n0.2,0.3,0.4,2\n0.3,-0.2,0.4,3\n")
    traffic = {"law": "traffic", "initial": {"rho": ["a + x/9", 0.2]}, "unknown": {"vmax": [1, 2], "a": [0.5, 0.8]}}
    model = {
        "potential": lambda: pinns.ShockPINN(**SHOCK, **small),
        "classic": lambda: pinns.ShockPINN(**SHOCK | {"form": "classic"}, **small, boundary="periodic"),
        "system": lambda: pinns.ShockPINN("euler", {"rho": "1+x", "u": 1, "p": 1}, [0, 1], 1, boundary="wall", **small),
        "unknown law": lambda: pinns.ShockPINN(**SHOCK | traffic, measurements="data.csv", **small),
        "ride": lambda: pinns.TrackPINN(**COASTER, **small),
        "unknown ride": lambda: pinns.TrackPINN(
            **COASTER, unknown={"mass": [1, 9], "v0": [0, 2]}, measurements="data.csv", form="classic", **small
        ),
    }[name]()
    if "ride" in name:
        model.start_fit()
        model.prepare(pinns.Stage(interval=(0, 1)))
    with torch.no_grad():
        data = IntervalDataModule() if "ride" in name else ShockDataModule()
        batch = data.draw(model, Sampler((0,), CPU), 24, False)
    if model.measurements:
        batch["measurements"] = model.measurements.points(1.0)
    return model.objective(batch)


def by_autograd(found):
    terms = [(found.residuals(name, at).values(), weight) for name, (at, weight) in found.batch.items()]
    rows = torch.cat([(term * weight.sqrt()).flatten() for each, weight in terms for term in each])
    gradients = [torch.autograd.grad(r, found.parameters, retain_graph=True, materialize_grads=True) for r in rows]
    return rows.detach(), torch.stack([torch.cat([g.flatten() for g in row]) for row in gradients])


@pytest.mark.parametrize("name", ["potential", "classic", "system", "unknown law", "ride", "unknown ride"])
def test_layerwise_jacobian_matches_autograd(name):
    found = small_objective(name)
    rows, expected = by_autograd(found)
    assert found.by_layers
    torch.testing.assert_close(torch.cat([j for _, j in found.jacobians()], 1).T, expected)
    assert float(found.backward()) == pytest.approx(float(rows @ rows))
    torch.testing.assert_close(torch.cat([p.grad for p in found.parameters]), 2 * rows @ expected)


def curve_fit(network, points=200, layered=True):
    at = torch.rand(2, points, dtype=torch.float64)
    through = network if layered else lambda jet: jet.through(network)

    def residuals(_, at):
        return {"fit": through(Jet(at)).value - (at[0] * at[1]).sin()}

    batch = {"all": Points(at, torch.full_like(at[0], 1 / points))}
    return Objective(residuals, batch, list(network.parameters()), by_layers=layered)


def test_general_jacobian_matches_autograd():
    found = curve_fit(own_network(), 100, layered=False)
    torch.testing.assert_close(torch.cat([j for _, j in found.jacobians()], 1).T, by_autograd(found)[1])


def test_chunks_change_nothing_and_are_not_kept(monkeypatch):
    network = MLP(2, 1, 6, 2)
    found, start = curve_fit(network, 3000), network.weights.detach().clone()
    GaussNewton(found.parameters, corrections=2).step(lambda: found)
    whole, network.weights.data = network.weights.detach().clone(), start
    monkeypatch.setattr(objective, "CHUNK_ENTRIES", 1)
    monkeypatch.setattr(objective, "KEPT_ENTRIES", 1)
    assert Linearised(found).kept is None
    GaussNewton(found.parameters, corrections=2).step(lambda: found)
    torch.testing.assert_close(network.weights.detach(), whole)


def test_corrections_solve_an_equation_with_one_jacobian():
    root, batch = torch.ones(1, dtype=torch.float64, requires_grad=True), {"all": Points(*torch.ones(2, 1, 1).double())}
    found = Objective(lambda _, at: {"cube": root**3 - 1.1 * at}, batch, [root], by_layers=False)
    loss = GaussNewton([root], damping=1e-15, corrections=4).step(lambda: found)
    assert root.item() == pytest.approx(1.1 ** (1 / 3), abs=1e-8)
    assert loss == pytest.approx((root.item() ** 3 - 1.1) ** 2)


@pytest.mark.parametrize(
    ("name", "steps", "loss"), [("adam", 600, 1e-3), ("lbfgs", 300, 1e-6), ("gauss_newton", 60, 1e-9)]
)
def test_each_optimiser_fits_a_function(name, steps, loss):
    found, phase = curve_fit(MLP(2, 1, 8, 2)), Phase.of({"optimizer": name, "lr": 1e-2})
    phase.stepper.run(phase.stepper.configure(found.parameters, Tuning()), [], found, steps, 0)
    assert found.terms()["fit"] < loss


def test_adam_clips_the_gradient():
    found, phase = curve_fit(MLP(2, 1, 8, 2)), Phase.of({"optimizer": "adam", "clip": 1e-3})
    phase.stepper.run(phase.stepper.configure(found.parameters, Tuning()), [], found, 1, 0)
    assert float(found.parameters[0].grad.norm()) == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("width", [1e-2, 1e-5, 1e-8])
def test_half_of_the_points_find_a_layer_however_thin(width):
    quantiles = (torch.arange(400, dtype=torch.float64)[None] + 0.5) / 400
    x, stretch = equidistribute(lambda x: torch.tanh((x - 0.3217) / width)[None], -1, 1, quantiles)
    assert 0.35 < float(((x - 0.3217).abs() < 8 * width).double().mean()) < 0.6
    assert float(stretch.mean()) == pytest.approx(2, rel=0.05)
