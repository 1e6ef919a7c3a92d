"""Finds the speed limit from noisy densities, across a shock and a fan."""

import numpy as np

import pinns

VMAX, NOISE = 1.3, 0.01

dice = np.random.default_rng(0)
t, x = dice.uniform(0.1, 0.5, 200), dice.uniform(-1, 1, 200)
fan = np.clip((1 - (x - 0.3) / (VMAX * t)) / 2, 0.1, 0.9)
rho = np.where(x < -0.4 - 0.1 * VMAX * t, 0.2, fan) * (1 + NOISE * dice.normal(size=200))
np.savetxt("densities.csv", np.c_[t, x, rho], delimiter=",", header="t,x,rho", comments="")

model = pinns.ShockPINN(
    law="traffic",
    breaks=[-0.4, 0.3],
    initial={"rho": [0.2, 0.9, 0.1]},
    x_range=[-1, 1],
    t_end=0.5,
    unknown={"vmax": [0.5, 3]},
    measurements="densities.csv",
)
pinns.fit(model)
