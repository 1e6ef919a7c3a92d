"""The state between two windows, and how units come and go there. Adding one is exact; dropping one keeps the mass."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from pinns.ansatz.moving.resolution import GRADING, RISE, Resolution
from pinns.numerics import resolving
from pinns.problems.laws.scanning import JUMP
from pinns.problems.laws.survey import Survey

Domain = tuple[float, float] | None  # None if it is periodic
CROWDING = 0.6  # the most of its room to shrink that a cell loses in the first guess of a window
STEEP = 0.02  # of a quantity's range: a cell across which it changes by more is part of a layer
APART = 2  # two layers have more cells than this between them
OFF_CENTRE = 0.3  # of its width: how far from its middle a cell may be cut
ON_CORNER = 0.1  # of the cells beside it: a knot so near a corner lies on it
BLURRED = 10  # widths
SMOOTH = 0.15  # of the residual that halves a cell: one with more is not merged, as that would quadruple it


@dataclass(frozen=True)
class Mesh:
    """A broken line. On a periodic domain the last knot is the first, one length on."""

    x: np.ndarray  # [knots]
    q: np.ndarray  # [variables, knots]
    velocity: np.ndarray  # [knots], in the last window

    @property
    def widths(self) -> np.ndarray:
        return self.x[1:] - self.x[:-1]

    def halved(self, cells: np.ndarray, corners: np.ndarray) -> "Mesh":
        """With a knot in each cell where `cells` is true: on a corner near its middle, or else in the middle."""
        counts = np.append(cells + 1, 1)
        before = np.repeat(np.arange(len(counts)), counts)
        after = before.copy()
        after[1:] += before[1:] == before[:-1]
        rows = np.vstack([self.x, self.velocity, self.q])
        middles, rises = (rows[:, before] + rows[:, after]) / 2, rows[:, after] - rows[:, before]
        to_corner = nearest(corners, middles[0]) - middles[0]
        near = np.abs(to_corner) < OFF_CENTRE * rises[0]
        middles[:, near] += rises[:, near] * (to_corner[near] / rises[0, near])
        return Mesh(middles[0], middles[2:], np.where(near, 0, middles[1]))

    def on_corners(self, corners: np.ndarray) -> np.ndarray:
        """Which knots lie on a corner, with no other corner between them and their neighbours."""
        found, widths = np.zeros(len(self.x), bool), self.widths
        if len(corners):
            reach = np.minimum(widths[1:], widths[:-1]) * ON_CORNER
            alone = np.searchsorted(corners, self.x[2:] - reach) - np.searchsorted(corners, self.x[:-2] + reach) == 1
            found[1:-1] = alone & (np.abs(nearest(corners, self.x[1:-1]) - self.x[1:-1]) < reach)
        return found

    def drift(self, span: float, periodic: bool, room_to_shrink: np.ndarray) -> np.ndarray:
        """How far the knots get at their velocities. They crowd only where they would run into each other."""
        moves = self.velocity * span
        moves[[0, -1]] = moves[0] if periodic else 0
        room = CROWDING * np.r_[0, room_to_shrink.cumsum()]
        wanted = np.clip(room + moves, moves[0], room[-1] + moves[-1])  # it must not fall from knot to knot
        return (np.maximum.accumulate(wanted) + np.minimum.accumulate(wanted[::-1])[::-1]) / 2 - room

    def time_to_collision(self, scale: np.ndarray) -> float:
        """Until two layers meet, or a layer and an end, if their knots go on as they went."""
        steep = np.flatnonzero((np.abs(np.diff(self.q)) > STEEP * scale).any(0))
        behind, ahead = np.r_[0, steep + 1], np.r_[steep, len(self.x) - 1]  # the knots on either side of each gap
        closing = self.velocity[behind] - self.velocity[ahead]
        meeting = (ahead > behind + APART) & (closing > 0)
        return float(((self.x[ahead] - self.x[behind])[meeting] / closing[meeting]).min(initial=np.inf))

    def kinks(self) -> np.ndarray:
        """The signed area [variables, knots] by which q would change if a knot were dropped."""
        widths, rises, found = self.widths, self.q[:, 1:] - self.q[:, :-1], np.zeros(self.q.shape)
        found[:, 1:-1] = (rises[:, :-1] * widths[1:] - rises[:, 1:] * widths[:-1]) / 2
        return found


def nearest(places: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Of the rising `places`, the one nearest to each x; infinity if there are none."""
    if not len(places):
        return np.full_like(x, np.inf)
    return places[np.searchsorted((places[1:] + places[:-1]) / 2, x)]


def between_middles(widths: np.ndarray) -> np.ndarray:
    """At each knot, the distance between the middles of the cells on either side. One of no width lies at each end."""
    found = np.zeros((*widths.shape[:-1], widths.shape[-1] + 1))
    found[..., 1:] = widths
    found[..., :-1] += widths
    return found / 2


def adapt(mesh: Mesh, resolution: Resolution, x_range: Domain, roughness: np.ndarray) -> Mesh:
    """Units go where the line is straight, and come where it bends or where a cell's `roughness` is above 1."""
    middles = (mesh.x[1:] + mesh.x[:-1]) / 2
    for _ in range(2):
        mesh = drop_units(mesh, resolution, x_range, needed=middles[roughness > SMOOTH])
    wanted = np.zeros(len(mesh.x) - 1, bool)
    wanted[np.searchsorted(mesh.x, middles[roughness > 1]) - 1] = True
    return add_units(mesh, resolution, x_range, wanted)


def blurred_at(mesh: Mesh, place: float, width: float) -> Mesh:
    """After one implicit step of diffusion over this width, near this place. It keeps the mass."""
    near = np.abs(mesh.x[:-1] + mesh.widths / 2 - place) < BLURRED * width
    conductance, mass = near * width**2 / mesh.widths, between_middles(mesh.widths)
    band = np.array([np.r_[0, -conductance], mass + 2 * between_middles(conductance)])
    return Mesh(mesh.x, solveh_banded(band, (mass * mesh.q).T).T, mesh.velocity)


def levelled_beyond(mesh: Mesh, place: float, side: int) -> Mesh:
    """Without the waves that have passed this place for good."""
    knot, q = np.clip(np.searchsorted(mesh.x, place), 0, len(mesh.x) - 1), mesh.q.copy()
    q[:, slice(knot, None) if side else slice(0, knot)] = q[:, knot, None]
    return Mesh(mesh.x, q, mesh.velocity)


def widened(mesh: Mesh, resolution: Resolution, x_range: Domain, extent: tuple[float, float]) -> Mesh:
    """The line, continued level to the ends of `extent`."""
    more = int(extent[0] < mesh.x[0] - resolution.thin), int(extent[1] > mesh.x[-1] + resolution.thin)
    if not any(more):
        return mesh
    x = np.r_[extent[: more[0]], mesh.x, extent[2 - more[1] :]]
    wider = Mesh(x, np.pad(mesh.q, ((0, 0), more), "edge"), np.pad(mesh.velocity, more))
    return grade(wider, resolution, x_range, np.zeros(1, bool))


def _neighbours(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    padded = np.concatenate([[np.inf], widths, [np.inf]])
    return padded[:-2], padded[2:]


def _widest(mesh: Mesh, resolution: Resolution, x_range: Domain) -> np.ndarray | float:
    """The widest that each cell may be. Beyond an open edge that grows with the distance."""
    if x_range is None:
        return resolution.wide
    return resolution.wide + np.maximum(np.maximum(x_range[0] - mesh.x[1:], mesh.x[:-1] - x_range[1]), 0) / 4


def _too_steep(mesh: Mesh, resolution: Resolution) -> np.ndarray:
    return (np.abs(mesh.q[:, 1:] - mesh.q[:, :-1]) > RISE * resolution.scale).any(0)


def grade(mesh: Mesh, resolution: Resolution, x_range: Domain, wanted: np.ndarray) -> Mesh:
    """Halve the `wanted` cells, and then all that are too wide by themselves or beside their neighbours."""
    while True:
        widths = mesh.widths
        uneven = widths > np.minimum(
            GRADING * np.minimum(*_neighbours(widths)), 1.3 * _widest(mesh, resolution, x_range)
        )
        cut = (wanted | uneven) & (widths > 2 * resolution.thin)
        if not cut.any():
            return mesh
        mesh, wanted = mesh.halved(cut, resolution.corners), np.zeros(1, bool)


def add_units(mesh: Mesh, resolution: Resolution, x_range: Domain, wanted: np.ndarray) -> Mesh:
    widths = mesh.widths
    before, after = _neighbours(widths)
    bent = (np.abs(mesh.kinks()) > resolution.kink * resolution.scale).any(0)
    bent &= ~mesh.on_corners(resolution.corners)  # there the line is meant to bend
    beside_kink = (bent[:-1] & (widths > 0.6 * before)) | (bent[1:] & (widths > 0.6 * after))
    return grade(mesh, resolution, x_range, wanted | beside_kink | _too_steep(mesh, resolution))


def thin_at(mesh: Mesh, resolution: Resolution, x_range: Domain, places: np.ndarray) -> Mesh:
    """Thin cells at these places, for the waves that are about to start there."""
    while True:
        wanted = np.zeros(len(mesh.x) - 1, bool)
        for side in ("left", "right"):
            wanted[np.clip(np.searchsorted(mesh.x, places, side) - 1, 0, len(wanted) - 1)] = True
        wanted &= mesh.widths > 8 * resolution.thin
        if not wanted.any():
            return grade(mesh, resolution, x_range, wanted)
        mesh = mesh.halved(wanted, resolution.corners)


def drop_units(mesh: Mesh, resolution: Resolution, x_range: Domain, needed: np.ndarray) -> Mesh:
    """Drop knots that neither the line nor the grading needs, but none at the `needed` places."""
    x, q, widths, area = mesh.x, mesh.q, mesh.widths, mesh.kinks()
    size, (before, after), merged = np.abs(area / resolution.scale).max(0), _neighbours(widths), x[2:] - x[:-2]
    left, right, before, after = widths[:-1], widths[1:], before[:-1], after[1:]
    # What its neighbours' kinks would grow to: a knot that would be added again at once is better kept.
    rounded = size * ~mesh.on_corners(resolution.corners)
    beside = merged * np.maximum(rounded[:-2] / left, rounded[2:] / right)
    beside += size[1:-1] * np.minimum(GRADING, np.maximum(before / left, after / right))
    gentle = (np.abs(q[:, 2:] - q[:, :-2]) < 0.7 * RISE * resolution.scale).all(0)
    idle = (size[1:-1] < resolution.kink / 10) & (beside < 0.6 * resolution.kink) & gentle
    widest = (_widest(mesh, resolution, x_range) + 0 * widths)[1:]
    idle &= merged < np.minimum(0.8 * GRADING * np.minimum(before, after), widest)
    idle &= np.searchsorted(needed, x[2:]) == np.searchsorted(needed, x[:-2])
    thin = resolution.thin
    crushed = (merged < thin) | ((np.minimum(left, right) < thin / 4) & (merged < 4 * thin))

    candidates, blocked, gone = 1 + np.flatnonzero(idle | crushed), set[int](), []
    for knot in candidates[np.argsort(size[candidates], kind="stable")].tolist():
        if knot not in blocked:
            gone.append(knot)
            blocked.update(range(knot - 2, knot + 3))
    if not gone:
        return mesh
    dropped, kept, q = np.array(gone), np.ones(len(x), bool), q.copy()
    kept[dropped] = False
    support = x[np.minimum(dropped + 2, len(x) - 1)] - x[np.maximum(dropped - 2, 0)] + merged[dropped - 1]
    for neighbour in (dropped - 1, dropped + 1):  # they take up its area
        q[:, neighbour] += 2 * area[:, dropped] / support
    return Mesh(x[kept], q[:, kept], mesh.velocity[kept])


def move_seam(mesh: Mesh, resolution: Resolution) -> Mesh:
    """Cut a periodic line open where it is calmest, since the knots at its ends are not trained."""
    x, q, velocity, widths = mesh.x, mesh.q.copy(), mesh.velocity.copy(), mesh.widths
    q[:, 0] = q[:, -1] = (q[:, 0] * widths[0] + q[:, -1] * widths[-1]) / (widths[0] + widths[-1])
    velocity[0] = velocity[-1] = (velocity[1] + velocity[-2]) / 2
    rises = np.abs(np.diff(q) / resolution.scale).max(0)
    calm = widths / (rises + RISE / 10)
    knot = 1 + int(np.minimum(calm[1:], calm[:-1]).argmax())
    order = np.r_[knot : len(x), 1 : knot + 1]
    places = x[order] + resolution.length * (np.arange(len(x)) >= len(x) - knot)
    return Mesh(places, q[:, order], velocity[order])


def first_mesh(survey: Survey, resolution: Resolution, extent: tuple[float, float]) -> Mesh:
    """The initial data, with each jump spread over a few thin cells."""
    balance = survey.balance
    x_range = None if balance.periodic else balance.x_range
    fine, data = _spread_jumps(survey, 10 * resolution.thin)
    low, high = balance.x_range
    x = np.unique(np.r_[extent, np.linspace(low, high, 64)])

    def on(places: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.array([np.interp(places, knots, row) for row in values])

    while True:
        mesh = Mesh(x, on(x, fine, data), 0 * x)
        both = np.union1d(x, fine[(fine > x[0]) & (fine < x[-1])])
        misses, knots = on(both, fine, data) - on(both, x, mesh.q), np.searchsorted(both, x)
        errors = np.diff(resolving.integral(both, np.abs(misses))[:, knots])
        wanted = (errors > resolution.kink / 6 * resolution.scale).any(0) | _too_steep(mesh, resolution)
        finer = grade(mesh, resolution, x_range, wanted)
        if len(finer.x) == len(x):
            break
        x = finer.x
    # Each knot takes up its share of the mass that the chords beside it miss.
    missing = np.diff(resolving.integral(both, misses)[:, knots])
    return Mesh(x, mesh.q + between_middles(missing) / between_middles(mesh.widths), mesh.velocity)


def _spread_jumps(survey: Survey, half: float) -> tuple[np.ndarray, np.ndarray]:
    x, q, length = survey.x, survey.q, survey.balance.length
    if survey.balance.periodic:
        x, q = np.r_[x - length, x, x + length], np.tile(q, 3)
    steps = np.diff(q)
    jumps = np.flatnonzero((np.diff(x) < half / 100) & (np.abs(steps) > JUMP * survey.scale).any(0))
    ramp = half * np.linspace(-1, 1, 17)
    places = np.unique(np.r_[x, (x[jumps, None] + ramp).ravel()])
    values = np.array([np.interp(places, x, row) for row in q])
    for jump in jumps:
        near = slice(*np.searchsorted(places, [x[jump] - half, x[jump] + half]))
        smooth = (1 + np.sin(np.pi / 2 * (places[near] - x[jump]) / half)) / 2
        values[:, near] += steps[:, jump, None] * (smooth - np.interp(places[near], x[jump : jump + 2], [0, 1]))
    return places, values
