"""How fine the moving form is. Every threshold is a share of the problem's own sizes, so units do not matter.

The numbers are those for the default tolerance, at which errors come out near a twentieth of it.
"""

from dataclasses import dataclass

import numpy as np

DEFAULT_TOLERANCE = 5e-3

KINK = 3e-6  # a knot is needed where dropping it would change q by this much in L1
RISE = 0.12  # the largest change of q across one cell
THIN, WIDE = 2e-6, 0.04  # the narrowest and the widest cell
SHARPER = 8  # so much thinner are the layers, and so much less is their viscosity, where the law allows
SHARPEST = 20_000  # beyond this, rounding spoils the normal equations
GRADING = 4  # the largest ratio of two neighbouring widths
BEND = 5e-5  # the L1 size that a window's quadratic term in time may have
MISFIT = 6e-6  # the same for its residual, times the root of its length
NEGLIGIBLE_LOSS = 1e-9

# Two weak priors against a change of a cell's width. Without the second, knots drain into the shocks.
STRAIN = 1e-3  # by the cell's area
RIGID = 4e-5  # the same for each cell

# epsilon a², in speeds times lengths.
CONTACT_VISCOSITY = 4e-9  # nothing keeps a contact sharp, so it spreads as the root of this
SHOCK_VISCOSITY = 6e-7  # added where the flux is nonlinear; it selects the entropy solution
BRIEF_VISCOSITY = 5e-6  # added in the short windows at a jump or a collision
BRIEF = 1e-4  # of the crossing time: what counts as short

DRY = 3e-4  # of the largest depth: shallower water is a film that no force moves
RAMP = 6e-4  # the half-width that a jump in a bed, an area or a flux is given


def finer_for(tolerance: float) -> float:
    return max(DEFAULT_TOLERANCE / tolerance, 1.0) ** 0.85


@dataclass(frozen=True)
class Resolution:
    finer: float  # 1 at the default tolerance
    length: float
    duration: float
    speed: float  # the largest wave speed met so far
    scale: np.ndarray  # [variables, 1]: the range of each quantity so far
    sharp: bool  # whether the right shocks form with next to no viscosity
    corners: np.ndarray  # places where q has a corner that never moves
    raised: float = 1.0  # above 1 while even the shortest windows fail: they get more viscosity and stiffer knots

    @property
    def crossing(self) -> float:
        return self.length / self.speed

    @property
    def sharper(self) -> float:
        """How much thinner the layers are. It costs only a few more windows where one begins."""
        return min(SHARPER * self.finer**1.5, SHARPEST) if self.sharp else self.finer

    @property
    def kink(self) -> float:
        return KINK * self.length / self.finer**1.25

    @property
    def thin(self) -> float:
        return THIN * self.length / self.sharper

    @property
    def instant(self) -> float:
        """The time in which a wave crosses the narrowest cell."""
        return min(self.thin / self.speed, THIN * self.duration * 100)

    @property
    def wide(self) -> float:
        return WIDE * self.length

    @property
    def bend(self) -> float:
        return BEND * self.length / self.finer**0.7

    @property
    def misfit(self) -> float:
        return MISFIT * self.length / self.finer

    @property
    def negligible_loss(self) -> float:
        return NEGLIGIBLE_LOSS / self.finer**2

    @property
    def strain(self) -> float:
        return STRAIN / self.finer

    @property
    def rigid(self) -> float:
        return RIGID * self.raised**2 / self.sharper**0.5

    def viscosity(self, span: float, nonlinearity: np.ndarray) -> np.ndarray:
        """epsilon a² in each cell. It is high in short windows and falls as they lengthen: two continuations in one."""
        briefness = 1 / (1 + (span * self.sharper / (BRIEF * self.raised * self.crossing)) ** 2)
        contacts = CONTACT_VISCOSITY / self.finer**1.6 * min(self.crossing / self.duration, 1)
        layers = (SHOCK_VISCOSITY * nonlinearity + BRIEF_VISCOSITY * self.raised * briefness) / self.sharper
        return (contacts + layers) * self.speed * self.length
