"""What is to be estimated, from what, and the first guess."""

import math
from collections.abc import Mapping

import numpy as np

from pinns.ansatz.estimate.field import Field, Mesh
from pinns.ansatz.estimate.rows import FUNCTION_REACH, REACH, Readings, Rows, spans
from pinns.ansatz.estimate.smoothness import first_strengths
from pinns.errors import InputError, require
from pinns.problems.inverse import Inverse
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.initial import Pieces
from pinns.problems.laws.statement import Statement
from pinns.problems.laws.survey import Survey
from pinns.problems.laws.unknown import Unknown, UnknownConstant, UnknownFunction, Wanted
from pinns.problems.measurements import Measurements, Observed

COURANT = 1.0  # cells that the fastest wave crosses in a step
MOST_STEPS = 5  # for each cell. A longer record has longer steps, which only slow changes can follow
FIRST_DOUBT = 0.1  # of its range: the noise of a quantity, and the drift of a conserved one, at the start
COARSEST = 15  # cells
NEIGHBOURS = 3  # readings from which a variable is first guessed
FOLDS, FEWEST_SENSORS = 7, 3
AMPLITUDES = 10.0 ** np.arange(-12, 12.5, 0.5)  # among which the size of an unknown function is sought


class Estimation:
    """`wanted` names functions of the statement, which give way to splines. `cells` is the size of the finest mesh."""

    def __init__(
        self,
        statement: Statement,
        constants: Mapping[str, float],
        wanted: Mapping[str, Wanted],
        bounds: Mapping[str, tuple[float, float]],
        data: Measurements,
        observed: Observed,
        cells: int,
    ) -> None:
        self.statement, self.data, self.observed, self.cells = statement, data, observed, cells
        self.names = list(data.columns)
        self.readings = Readings(
            data.places[0], data.places[1], np.argmax(list(data.columns.values()), 0), data.measured
        )
        self.functions = {name: self._spline(each) for name, each in wanted.items()}
        self.constants = {
            name: UnknownConstant(name, Inverse({name: ends}, data), constants) for name, ends in bounds.items()
        }
        self.unknowns: list[Unknown] = [*self.functions.values(), *self.constants.values()]
        statement.functions.update(self.functions | self.constants)  # type: ignore[arg-type]
        self.balance = Balance(statement, constants)
        self._guess_values({name for name, each in wanted.items() if each.guess is None})
        try:
            self.survey = Survey(self.balance, ramp=0.5 / cells)
        except InputError as error:
            guesses = ", ".join(f"{each.label} = {each.guess:.3g}" for each in self.functions.values())
            advice = f". The first guess was {guesses}; give another as in unknown(0.5)" if guesses else ""
            raise InputError(f"{error}{advice}") from None

    def _spline(self, wanted: Wanted) -> UnknownFunction:
        statement, in_x = self.statement, wanted.axis == "x"
        intervals = FUNCTION_REACH * math.ceil(self.cells / 2 / FUNCTION_REACH)
        ends = statement.x_range if in_x else (0.0, statement.t_end)
        return UnknownFunction(
            wanted.label, wanted.axis, ends, intervals, in_x and statement.periodic, wanted.guess or 0.0
        )

    def _guess_values(self, open_: set[str]) -> None:
        """An initial value starts at what was measured, and an edge value at the initial one there."""
        statement, variables = self.statement, self.statement.law.variables
        if isinstance(statement.initial, Pieces):
            for variable, pieces in zip(variables, statement.initial.formulas, strict=True):
                for name in open_ & {piece.text for piece in pieces}:
                    self.functions[name].guess = self._typical(variable)
        for edge, x in zip(statement.edges, statement.x_range, strict=True):
            at = np.array([x])
            with np.errstate(all="ignore"):
                start = self.balance.on_arrays.named(self.balance.initial(at), self.balance.scope(at, 0 * at))
            for variable, formula in edge.formulas.items():
                if formula.text in open_:
                    self.functions[formula.text].guess = float(start[variable][0])

    def _typical(self, variable: str) -> float:
        """From its readings, or an edge. A depth or density that has neither may be like the first quantity read."""
        readings = self.readings
        if variable in self.names:
            return float(readings.value[readings.kind == self.names.index(variable)].mean())
        for edge, x in zip(self.statement.edges, self.statement.x_range, strict=True):
            formula, scope = edge.formulas.get(variable), self.balance.scope(x, 0.0)
            if formula and all(name in scope and name not in self.functions for name in formula.uses):
                return float(formula(scope))
        if variable == self.statement.law.variables[0]:
            return float(readings.value[readings.kind == 0].mean())
        return 0.0

    def observe(self, q: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The quantity of each reading, from the conserved ones at a place for each."""
        return self.data.pick(self.observed.of_law(self.balance, q, x, t))

    @property
    def has_spare_sensors(self) -> bool:
        return len(np.unique(self.readings.x)) >= FEWEST_SENSORS

    def folds(self) -> list[np.ndarray]:
        """Masks of the readings that are left out together: whole sensors, or with too few of those, spans of time."""
        number = np.unique(self.readings.x, return_inverse=True)[1]
        if not self.has_spare_sensors:
            number = self.readings.t.argsort().argsort() * 2 * FOLDS // len(number)
        return [number % FOLDS == fold for fold in np.unique(number % FOLDS)]

    def ranges(self, field: Field) -> dict[str, float]:
        """For each noise and drift, the range of its quantity."""
        noises = {f"noise.{name}": spread for name, spread in zip(self.names, self.spreads().tolist(), strict=True)}
        return noises | {
            f"drift.{name}": size for name, size in zip(self.statement.quantities, field.scale, strict=True)
        }

    def rows(self, field: Field, viscosity: float) -> Rows:
        return Rows(self.survey, self.unknowns, self.readings, self.observe, field, viscosity)

    def take(self, field: Field) -> None:
        """Hand the unknowns their weights."""
        weights = field.weights[field.inner :].detach().cpu().numpy().copy()
        for unknown, span in zip(self.unknowns, spans(self.unknowns), strict=True):
            unknown.weights = weights[span]

    @np.errstate(all="ignore")
    def mean_squares(self, field: Field, viscosity: float) -> dict[str, float]:
        """Of the law's rows and of the misfits, relative to the ranges of their quantities."""
        rows, vector = self.rows(field, viscosity), field.vector()
        rows.fix_gains(vector)
        squares = np.square(rows(vector) / self._units(field))
        return {"law": float(squares[: field.inner].mean()), "measurements": float(squares[field.inner :].mean())}

    def _units(self, field: Field) -> np.ndarray:
        return np.r_[np.resize(field.scale, field.inner), self.spreads()[self.readings.kind]]

    def _field(self, cells: int, speed: float, scale: np.ndarray, sizes: dict[str, float]) -> Field:
        statement = self.statement
        crossings = speed * statement.t_end / statement.length
        steps = math.ceil(cells * np.clip(crossings / COURANT, 0.5, MOST_STEPS))
        mesh = Mesh(statement.x_range, statement.t_end, statement.periodic, cells, steps)
        return Field(mesh, float(speed), scale.tolist(), sum(len(unknown.weights) for unknown in self.unknowns), sizes)

    def meshes(self) -> list[int]:
        """The cells of each, from the coarsest."""
        return sorted({REACH * round(max(self.cells / share, COARSEST) / REACH) for share in (4, 2, 1)})

    def first_field(self) -> Field:
        """The initial state at all times, except for variables that were measured."""
        field = self._field(self.meshes()[0], self.survey.speed, self.survey.scale[:, 0], {})
        t, x = (each.ravel() for each in np.meshgrid(field.mesh.levels, field.mesh.centres, indexing="ij"))
        values = self.statement.initial(x, self.balance.scope(x, 0 * t))
        for k, variable in enumerate(self.statement.law.variables):
            if variable in self.names:
                values[k] = self._nearby(variable, field.mesh, t, x)
        spline = self.balance.law.conserved(values, self.balance.scope(x, t)).reshape(len(values), -1, field.mesh.cells)
        field.assign(field.flattened(spline, np.concatenate([[], *(unknown.weights for unknown in self.unknowns)])))
        field = self.next_field(field, field.mesh.cells, least=1.0)
        field.sizes = {name: FIRST_DOUBT * size for name, size in self.ranges(field).items()}
        for function, span in zip(self.functions.values(), spans(self.unknowns), strict=False):
            function.size = self._find_size(field, function, span)
            field.sizes |= first_strengths(function)
        self._start_edges_at_the_readings(field)
        return field

    def _nearby(self, variable: str, mesh: Mesh, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The mean of its nearest readings."""
        from scipy.spatial import KDTree

        readings, own = self.readings, self.data.columns[variable]
        tree = KDTree(np.c_[readings.t[own] / mesh.dt, readings.x[own] / mesh.dx])
        nearest = tree.query(np.c_[t / mesh.dt, x / mesh.dx], range(1, min(NEIGHBOURS, own.sum()) + 1))[1]
        return readings.value[own][nearest].mean(1)

    def _start_edges_at_the_readings(self, field: Field) -> None:
        """An edge's value has no effect while waves leave there, so no step could find a queue that grows from it."""
        for edge, x in zip(self.statement.edges, self.statement.x_range, strict=True):
            for variable, formula in edge.formulas.items():
                function = self.functions.get(formula.text)
                if function and function.axis == "t" and variable in self.names:
                    t = np.linspace(*function.ends, len(function.weights))
                    function.weights = (
                        self._nearby(variable, field.mesh, t, x + 0 * t) - function.guess
                    ) / function.size
        field.assign(np.concatenate([field.vector()[: field.inner], *(unknown.weights for unknown in self.unknowns)]))

    def next_field(self, before: Field, cells: int, least: float = 0.1) -> Field:
        """The estimate on another mesh, with the speed and ranges that it shows, or `least` times the old ones."""
        mesh, q = before.mesh, self.rows(before, 0).take(before.vector())
        t, x = np.meshgrid(mesh.levels, mesh.centres, indexing="ij")
        speeds = np.abs(self.balance.speeds(q.reshape(len(q), -1), x.ravel(), t.ravel())).max(0)
        speed = max(np.quantile(speeds, 0.98), least * before.speed)
        scale = np.maximum(np.ptp(q, axis=(1, 2)), least * np.array(before.scale))
        field = self._field(cells, speed, scale, dict(before.sizes))
        field.take_over(before)
        return field

    def spreads(self, among: np.ndarray | bool = True) -> np.ndarray:
        """How much the readings of each quantity vary; if they do not, a share of their size."""
        groups = [self.readings.value[own & among] for own in self.data.columns.values()]
        return np.array([max(values.std(), 1e-3 * np.abs(values).max()) or 1.0 for values in groups])

    @np.errstate(all="ignore")
    def _find_size(self, field: Field, function: UnknownFunction, span: slice) -> float:
        """About the least hump in a function that changes some row by the range of its quantity."""
        rows, vector, units = self.rows(field, 0), field.vector(), self._units(field)
        rows.fix_gains(vector)
        still, hump = rows(vector), np.sin(np.linspace(0, np.pi, len(function.weights))) ** 2

        def change(amplitude: float) -> np.ndarray:
            moved = vector.copy()
            moved[field.inner :][span] = amplitude * hump
            return (rows(moved) - still) / units

        size = float(next((each for each in AMPLITUDES if not np.abs(change(each)).max() < 1), 1.0))
        up, down = change(1e-3 * size), change(-1e-3 * size)
        self.take(field)
        if function.guess:  # a guess shows the size too, unless it is mostly an offset
            return min(abs(function.guess), 10 * size)
        require(
            np.abs(up - down).max() >= 0.1 * np.abs(up + down).max(),
            f"{function.label} has no slope to follow at its first guess of 0, as if it were squared; "
            "give another, as in unknown(0.03)",
        )
        return size
