"""What is fixed for the length of a window: the viscosity in each cell, and the weight of each row of residuals."""

import numpy as np

from pinns.ansatz.moving.layout import SHARES
from pinns.ansatz.moving.mesh import Mesh
from pinns.ansatz.moving.resolution import Resolution
from pinns.problems.laws.balance import Balance

NONLINEAR = 0.05  # a flux that bends so much across a cell gets the whole viscosity of a shock; Burgers' has 0.25
GENTLE = 0.05  # of the priors: a linear law has no shock to drain the knots, and they would ripple a narrow pulse
EDGE = 0.3  # the weight of the flux through an edge
SOURCE = 0.03  # the length over which a misfit of chi_x = source weighs as much as one of the flux
MOST_BOOST = 10  # a weak wave's residual is weighed by its own size, but at most this much more


class Weighting:
    """With these weights the loss is the mean square over the window, in the problem's own sizes."""

    def __init__(self, balance: Balance, resolution: Resolution, mesh: Mesh, start: float, span: float) -> None:
        self.balance, self.resolution, self.mesh, self.start = balance, resolution, mesh, start
        self.m, self.sourced, self.widths = balance.size, balance.sourced, mesh.widths
        self.viscosity = resolution.viscosity(span, self._nonlinearity())
        by_time = np.sqrt(SHARES)[:, None]
        per_flux, size = 1 / (resolution.scale * resolution.speed), self.widths / resolution.length
        self.boost = self._boost(per_flux)
        self.misfit = (per_flux * self.boost * np.sqrt(size))[:, None, None] * by_time[:, None] * by_time
        self.source = per_flux[self.sourced, None] * by_time * (SOURCE / np.sqrt(size))
        by_prior = by_time * (GENTLE if balance.linear and resolution.raised == 1 else 1)
        self.strain, self.rigid = resolution.strain * by_prior * np.sqrt(size), resolution.rigid * by_prior
        self.edge = EDGE * per_flux * by_time.T
        self.source_time = np.inf
        if self.sourced:  # a stiff source magnifies each error of q, and would outweigh all else
            middles = (mesh.q[:, 1:] + mesh.q[:, :-1]) / 2, mesh.x[:-1] + self.widths / 2
            slopes = self.balance.linearised(self.balance.source, *middles, start + span / 2, self.widths / 2)[1]
            stiffness = np.abs(slopes[range(len(self.sourced)), self.sourced])[:, None] * resolution.crossing
            self.source /= 1 + SOURCE * stiffness
            self.misfit[self.sourced] /= 1 + size * stiffness[:, None]
            self.source_time = float(resolution.crossing / stiffness.max())

    def _nonlinearity(self) -> np.ndarray:
        """From 0 in a contact, along which the flux is linear, to 1 where waves can steepen."""
        mesh, scale = self.mesh, self.resolution.scale
        left, right, x = mesh.q[:, :-1], mesh.q[:, 1:], mesh.x[:-1]
        rise = np.abs((right - left) / scale).max(0)
        states = np.concatenate([left, (left + right) / 2, right], 1)
        flux = self.balance.flux(states, np.concatenate([x, x, x]), self.start).reshape(self.m, 3, -1)
        bend = np.abs((flux[:, 0] - 2 * flux[:, 1] + flux[:, 2]) / scale).max(0) / self.resolution.speed
        found = np.minimum(bend / NONLINEAR / (rise**2 + 1e-8), 1)
        if self.m == 1:  # a flux that is not convex is linear at its inflection, and a shock there needs viscosity most
            return np.full(len(found), found.max())
        padded = np.concatenate([found[:1], found, found[-1:]])
        return np.maximum(found, (padded[2:] + padded[:-2]) / 2)

    def _boost(self, per_flux: np.ndarray) -> np.ndarray:
        """[variables, cells]. Without it, the priors would shape a weak shock that runs beside a strong one."""
        mesh = self.mesh
        if self.m == 1:
            return np.ones((1, len(self.widths)))
        speeds = np.abs(self.balance.speeds(mesh.q, mesh.x, self.start)).max(0)
        fluxes = np.abs(self.balance.flux(mesh.q, mesh.x, self.start)) + speeds * np.abs(mesh.q)
        for _ in range(2):  # the largest within a few cells
            fluxes = np.concatenate([fluxes[:, [0, 0]], fluxes, fluxes[:, [-1, -1]]], 1)
            fluxes = np.maximum(np.maximum(fluxes[:, :-4], fluxes[:, 4:]), fluxes[:, 2:-2])
        return np.clip(1 / (np.maximum(fluxes[:, 1:], fluxes[:, :-1]) * per_flux), 1, MOST_BOOST)
