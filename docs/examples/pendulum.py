"""A pendulum that swings almost to the top, for 20 periods."""

import math

import torch
from scipy.special import ellipk

import pinns


class Pendulum(pinns.ODEPINN):
    def __init__(self, amplitude: float = 3.0, periods: float = 20.0):
        period = 4 * float(ellipk(math.sin(amplitude / 2) ** 2))
        super().__init__(start={"angle": amplitude, "spin": 0.0}, t_end=periods * period)

    def rates(self, t, y, c):
        angle, spin = y
        return torch.stack([spin, -angle.sin()])


if __name__ == "__main__":
    solution = pinns.fit(Pendulum())
    print(solution([0.0, 8.0, 16.0]))
