"""PyClaw on the problems of waves.yaml, each with its own Fortran Riemann solver, and as in Clawpack's examples."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from clawpack import pyclaw, riemann

from pinns.numerics import resolving
from pinns.problems.laws.survey import Survey

G, SLOPE, MANNING = 9.81, 0.001, 0.03
Ghost = Callable[[float, np.ndarray], Any]  # t and the state inside an edge -> the state beyond it

logging.disable(logging.INFO)


@dataclass
class Setup:
    riemann: Any
    data: dict[str, Any] = field(default_factory=dict)
    ghosts: tuple[Ghost, Ghost] | None = None  # otherwise the edges are open, periodic or walls, as stated
    aux: Callable[[np.ndarray], np.ndarray] | None = None  # of x; the solver then splits the flux into f-waves
    aux_is_capacity: bool = False
    force: Callable[[np.ndarray], np.ndarray] | None = None  # of q: the source of the discharge


def _water(**more: Any) -> Setup:
    data = {"grav": G, "dry_tolerance": 1e-3, "sea_level": 0.0}
    return Setup(
        riemann.shallow_bathymetry_fwave_1D if "aux" in more else riemann.shallow_roe_with_efix_1D, data, **more
    )


GAS = Setup(riemann.euler_with_efix_1D, {"gamma": 1.4, "gamma1": 0.4, "efix": True})
SETUPS = {
    "box": Setup(riemann.burgers_1D, {"efix": True}),
    "waves": Setup(riemann.burgers_1D, {"efix": True}),
    "laps": Setup(riemann.advection_1D, {"u": 1.0}),
    "signal": Setup(
        riemann.traffic_1D, {"umax": 1.0, "efix": True}, (lambda t, q: 0.2, lambda t, q: (t + 1e-9) % 2 < 0.8)
    ),
    "lanes": Setup(
        riemann.traffic_vc_fwave_1D,
        {"efix": True},
        (lambda t, q: 0.3, lambda t, q: 0),
        aux=lambda x: 2.5 - 0.5 * np.tanh((x - 0.6) / 0.01),
        aux_is_capacity=True,
    ),
    "hump": _water(),
    "slosh": _water(),
    "bump": _water(
        ghosts=(lambda t, q: [q[0], 0.18], lambda t, q: [0.33, q[1]]), aux=lambda x: 0.2 * np.exp(-((x - 10) ** 2) / 2)
    ),
    "flood": _water(
        ghosts=(
            lambda t, q: [q[0], 1 + 4 * np.exp(-(((t - 7200) / 1500) ** 2))],
            lambda t, q: [(MANNING * q[1] / SLOPE**0.5) ** 0.6, q[1]],
        ),
        force=lambda q: G * (SLOPE * q[0] - MANNING**2 * q[1] * np.abs(q[1]) / q[0] ** (7 / 3)),
    ),
    **dict.fromkeys(["sod", "strong", "closed", "shu_osher", "blast"], GAS),
}


def solve(name: str, survey: Survey, times: np.ndarray, cells: int, method: str) -> np.ndarray:
    """The cells' means [times, quantities, cells]. `method` is classic or sharpclaw."""
    setup, statement = SETUPS[name], survey.statement
    solver = _solver(setup, method, statement.edges[0].kind)
    domain = pyclaw.Domain(pyclaw.Dimension(*statement.x_range, cells, name="x"))
    state = pyclaw.State(domain, len(survey.q), int(setup.aux is not None))
    state.problem_data.update(setup.data)
    capacity: Any = 1.0
    if setup.aux:
        state.aux[0] = setup.aux(domain.grid.x.centers)
    if setup.aux_is_capacity:
        state.index_capa, capacity = 0, state.aux[0]
    state.q[:] = resolving.means(survey.x, survey.q, domain.grid.x.nodes) / capacity
    solution, found = pyclaw.Solution(state, domain), []
    solver.setup(solution)
    solver.dt = 0.5 * statement.length / cells / survey.speed
    for stop in np.union1d(times, survey.jumps_in_time):
        solver.evolve_to_time(solution, stop)
        if stop in times:
            found.append(state.q * capacity)
    return np.array(found)


def _solver(setup: Setup, method: str, edges: str) -> Any:
    solver = (pyclaw.ClawSolver1D if method == "classic" else pyclaw.SharpClawSolver1D)(setup.riemann)
    solver.max_steps, solver.fwave = 10**9, setup.aux is not None
    if method == "classic":
        solver.limiters = pyclaw.limiters.tvd.MC
    kinds = {"open": pyclaw.BC.extrap, "periodic": pyclaw.BC.periodic, "wall": pyclaw.BC.wall}
    solver.bc_lower[0] = solver.bc_upper[0] = pyclaw.BC.custom if setup.ghosts else kinds[edges]
    solver.aux_bc_lower[0] = solver.aux_bc_upper[0] = pyclaw.BC.extrap
    if ghosts := setup.ghosts:

        def lower(state: Any, dimension: Any, t: float, q: np.ndarray, aux: np.ndarray, count: int) -> None:
            q[:, :count].T[:] = ghosts[0](t, q[:, count])

        def upper(state: Any, dimension: Any, t: float, q: np.ndarray, aux: np.ndarray, count: int) -> None:
            q[:, -count:].T[:] = ghosts[1](t, q[:, -count - 1])

        solver.user_bc_lower, solver.user_bc_upper = lower, upper
    if force := setup.force:

        def change(solver: Any, state: Any, dt: float) -> np.ndarray:
            return np.array([[0], [dt]]) * force(state.q)

        def midpoint_step(solver: Any, state: Any, dt: float) -> None:
            state.q[1] += dt * force(state.q + change(solver, state, dt / 2))

        if method == "classic":
            solver.step_source, solver.source_split = midpoint_step, 2  # Strang's splitting
        else:
            solver.dq_src = change
    return solver
