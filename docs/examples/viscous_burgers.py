"""u_t + u u_x = nu u_xx with u(0, x) = -sin(pi x) and u(t, -1) = u(t, 1) = 0, by continuation in nu."""

import math

import numpy as np
from lightning.pytorch import seed_everything

import pinns
from pinns.callbacks import ParameterContinuation
from pinns.datamodules import BoxDataModule


class ViscousBurgers(pinns.PINN):
    marquardt = 1e4  # lets the weights of a sharp layer keep growing

    def __init__(self, nu: float = 0.01 / math.pi, width: int = 14, steps: int = 200, tolerance: float = 1e-4):
        phases = [{"optimizer": "gauss_newton", "steps": steps, "redraw": 10, "round": 10}]
        super().__init__({"t": (0, 1), "x": (-1, 1)}, ["u"], phases=phases, tolerance=tolerance)
        self.nu, self.net = nu, pinns.MLP(2, 1, width, depth=4)

    def u(self, t, x):
        return t * (1 - x * x) * self.net(2 * t - 1, x) - (math.pi * x).sin()

    def forward(self, points):
        return self.u(pinns.Jet(points[:1]), pinns.Jet(points[1:])).value

    def residuals(self, condition, points):
        u = self.u(*pinns.Jet.variables(points, curvature=(0, 1)))
        u_t, u_x = u.first
        return {"burgers": u_t + u.value * u_x - self.stage["nu"] * u.second}

    def recording_key(self):
        return ()  # nothing but the weights and the stage changes, so a GPU may replay the residuals

    def reference(self, points, constants):
        """Cole-Hopf, by Gauss-Hermite quadrature."""
        nodes, weights = np.polynomial.hermite.hermgauss(160)
        y = math.pi * (points[1, :, None] - np.sqrt(4 * self.nu * points[0, :, None]) * nodes)
        weights = weights * np.exp(-np.cos(y) / (2 * math.pi * self.nu))
        return -(weights * np.sin(y)).sum(1) / weights.sum(1)


def solve(model, points=3000, **settings):
    schedule = [ParameterContinuation("nu", [0.05, model.nu], ratio=0.4, patience=4, gain=0.1)]
    return pinns.fit(model, data=BoxDataModule(points, gather="x"), schedule=schedule, **settings)


if __name__ == "__main__":
    seed_everything(0)
    solve(ViscousBurgers())
