"""The classical solvers, the forms and the metrics, against closed forms and published values."""

import numpy as np
import pytest
import torch
from conftest import SHOCK

import pinns
from pinns import Jet, configs
from pinns.checks import metrics
from pinns.problems.laws import riemann
from pinns.problems.laws.probing import linspace
from pinns.references.volumes import finite_volumes


def reference_of(name=None, **changes):
    model = pinns.ShockPINN(**(configs.read(name)["model"]["init_args"] if name else {}) | changes | {"form": None})
    return model.referee.reference(model.constants.values())


def centres(problem, cells):
    return np.linspace(*problem.x_range, 2 * cells + 1)[1::2]


def volumes(reference, cells):
    return finite_volumes(reference.survey, [reference.statement.t_end], cells).means[0]


def exact_means(reference, cells):
    statement = reference.statement
    return reference.exact(statement.t_end, centres(statement, 200 * cells)).reshape(-1, cells, 200).mean(2)


@pytest.mark.parametrize("form", ["potential", "classic"])
def test_residuals_vanish_on_the_travelling_wave(form, monkeypatch):
    model, epsilon, a, s = pinns.ShockPINN(**SHOCK | {"form": form}), 0.02, 1.2, 0.5
    nu = epsilon * (a * a - s * s)

    def fields(t, x, *_):
        u = s - 0.5 * ((x - s * t) / (4 * nu)).tanh()
        return u, 0.5 + s * (u - 1)

    def potential(t, x, *_):  # psi_x = u and psi_t = -v
        return x - 0.5 * t - (x - s * t).softplus(1 / (2 * nu)), None

    points = torch.rand(2, 500, dtype=torch.float64) * torch.tensor([[0.4], [1]]) + torch.tensor([[1e-3], [-0.4]])
    if form == "classic":
        monkeypatch.setattr(model.window, "fields", fields)
    else:
        monkeypatch.setattr(model.window, "_potential", potential)
        epsilon = epsilon * 0.4 / points[0]  # this form multiplies it by t / t_end
    torch.testing.assert_close(model.window.state(points, {}), fields(Jet(points[:1]), Jet(points[1:]))[0].value)
    assert max(r.abs().max() for r in model.window.interior(points, {}, epsilon, a).values()) < 1e-12
    assert model.window.interior(points, {}, 2 * epsilon, a)["relaxation"].abs().max() > 1e-2


@pytest.mark.parametrize("boundary", ["open", "periodic", {"left": 2}])
@pytest.mark.parametrize("u", ["where(x < 0.2, 1, 0)", "abs(x) + sin(7*x)", "tanh(300*x)"])
def test_the_potential_starts_from_the_data_whatever_the_weights(u, boundary):
    model, x = (
        pinns.ShockPINN("burgers", {"u": u}, [-1, 1], 0.5, boundary=boundary, form="potential"),
        linspace(-1, 1, 8001)[1::2],
    )
    early = model(torch.stack([torch.full_like(x, 1e-9), x]))
    assert (early - model.problem.initial(x, {})).abs().mean() < 5e-4


def test_the_periodic_potential_conserves_mass_whatever_the_weights():
    model = pinns.ShockPINN(
        "burgers", {"u": ["1 + x*x", -1]}, [0, 3], 1.0, breaks=[1.0], boundary="periodic", form="potential"
    )
    x = torch.tensor(centres(model.problem, 30_000))
    for t in (0.05, 1.0):
        assert float(3 * model(torch.stack([0 * x + t, x])).detach().mean()) == pytest.approx(4 / 3 - 2, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("burgers_shock", lambda x: 1.0 * (x < 0.2)),
        ("burgers_fan", lambda x: (x / 0.4).clip(-1, 1)),
        ("burgers_box", lambda x: ((x + 0.5) / 2).clip(0) * (x < 2**0.5 - 0.5)),
    ],
)
def test_characteristics_give_the_closed_forms(name, formula):
    reference = reference_of(name)
    x = centres(reference.statement, 20_000)
    assert np.abs(reference.exact(reference.statement.t_end, x)[0] - formula(x)).mean() < 1e-7


def test_buckley_leverett_has_its_shock_at_the_tangent_state():
    reference, state = reference_of("buckley_leverett"), 3**-0.5
    front = -0.5 + 0.4 * state / (state**2 + 0.5 * (1 - state) ** 2)
    found = reference.exact(0.4, np.linspace(front - 1e-6, front + 1e-6, 2))
    assert found[0].tolist() == pytest.approx([state, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("left", "right", "pressure", "velocity"),
    [  # Toro, Riemann Solvers and Numerical Methods for Fluid Dynamics
        ((1, 0, 1), (0.125, 0, 0.1), 0.30313, 0.92745),
        ((1, -2, 0.4), (1, 2, 0.4), 0.00189, 0),
        ((1, 0, 1000), (1, 0, 0.01), 460.894, 19.5975),
        ((5.99924, 19.5975, 460.894), (5.99242, -6.19633, 46.095), 1691.64, 8.68975),
    ],
)
def test_euler_star_states(left, right, pressure, velocity):
    found = riemann.euler(left, right, np.array([velocity]), 1.4)[1:, 0]
    assert found == pytest.approx([velocity, pressure], rel=1e-5, abs=1e-5)


def test_dam_breaks_on_wet_and_dry_beds():
    h, u = riemann.shallow_water((0.005, 0), (0.001, 0), np.array([0.20996, 0.20997]), 9.81)
    assert [*h, *u] == pytest.approx([0.00253936, 0.001, 0.127280, 0], rel=1e-5)
    assert riemann.shallow_water((1, 0), (0, 0), np.array([-2, 0, 2.1]), 1)[0] == pytest.approx([1, 4 / 9, 0])


@pytest.mark.parametrize(
    "name", ["burgers_shock", "burgers_sine", "burgers_box", "buckley_leverett", "dam_break", "lax"]
)
def test_finite_volumes_converge_to_the_exact_solution(name):
    reference = reference_of(name)
    means = {cells: exact_means(reference, cells) for cells in (200, 800)}
    coarse, fine = (np.abs(volumes(reference, n) - means[n]).mean() / np.abs(means[n]).mean() for n in means)
    assert fine < min(coarse / 2, 4e-3)  # first order at a jump


def test_finite_volumes_have_second_order_with_a_source():
    data = {"initial": {"u": "sin(pi*x)"}, "source": {"u": "-t*u"}, "boundary": "periodic"}
    reference, errors = reference_of(law={"u": "u"}, x_range=[-1, 1], t_end=1, **data), []
    for cells in (100, 200):
        exact = np.sin(np.pi * (centres(reference.statement, cells) - 1)) * np.exp(-0.5) * np.sinc(1 / cells)
        errors.append(np.abs(volumes(reference, cells) - exact).mean())
    assert np.log2(errors[0] / errors[1]) > 1.9


def test_finite_volumes_find_the_entropy_shock_of_a_flux_that_is_not_convex():
    reference = reference_of("buckley_leverett", initial={"u": [0, 1]}, breaks=[-0.5])
    assert np.abs(volumes(reference, 3200) - exact_means(reference, 3200)).mean() < 3e-4


def test_finite_volumes_at_a_wall_and_an_inflow():
    water = {"initial": {"h": 1, "u": 1}, "breaks": None, "x_range": [0, 1], "boundary": {"right": "wall"}}
    assert volumes(reference_of("dam_break", **water), 200)[:, 170].tolist() == pytest.approx([2.17009, 0], abs=3e-3)
    reference = reference_of(law="burgers", initial={"u": 0}, x_range=[0, 1], t_end=1, boundary={"left": 1})
    assert volumes(reference, 200).mean() == pytest.approx(0.5, abs=3e-3)


def test_finite_volumes_cannot_step_over_a_short_event_or_a_narrow_source():
    data = {"boundary": {"left": "1e6*exp(-((t - 0.2)/1e-6)**2)"}, "source": {"u": "1e5*(abs(x - 0.123) < 1e-5)"}}
    reference = reference_of(law={"u": "u"}, initial={"u": 0}, x_range=[0, 1], t_end=0.5, **data)
    assert volumes(reference, 40).mean() == pytest.approx(np.pi**0.5 + 1, rel=3e-3)


def test_metrics_on_a_shifted_step():
    x, dx = linspace(-1, 1, 20_001)[1::2], linspace(2e-4, 2e-4, 10_000)
    u, reference = 3.0 * (x < 0.24), 3.0 * (x < 0.2)
    assert float(metrics.L1Error()(u.double(), reference.double(), dx)) == pytest.approx(0.12)
    assert float(metrics.L2Error()(u.double(), reference.double(), dx)) == pytest.approx(0.6)
    assert float(metrics.ShockLocationError()(u, reference, x)) == pytest.approx(0.04, abs=1e-6)
    assert float(metrics.ResidualVariance()(x, x, dx, 0.2, 0.3)) == pytest.approx(0.6**2 / 12, rel=1e-3)
    assert metrics.strongest_jump(x.clamp(-0.4, 0.4), x) is None
