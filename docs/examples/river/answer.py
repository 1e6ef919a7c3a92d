"""Where and when the flood tops the bank: python answer.py RUN"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import pinns

WIDTH = 30  # m

river = pinns.load(sys.argv[1])
chainage, bed, bank = np.loadtxt(Path(__file__).with_name("reach.csv"), delimiter=",", skiprows=2).T
t, x = np.arange(0, river.bounds["t"][1] + 1, 60), np.linspace(0, 6000, 601)
depth, speed = river(t[:, None], x).T.reshape(2, len(t), len(x))
level, discharge = np.interp(x, chainage, bed) + depth, WIDTH * depth * speed
above_bank = level - np.interp(x, chainage, bank)

print(f"peak discharge: {discharge[:, 0].max():.0f} m3/s in, {discharge[:, -1].max():.0f} m3/s out")
when, where = np.nonzero(above_bank > 0)
if len(when):
    print(f"over the bank from {x[where.min()]:.0f} to {x[where.max()]:.0f} m, by up to {above_bank.max():.2f} m")
    print(f"from {t[when.min()] / 60:.0f} to {t[when.max()] / 60:.0f} minutes after the start")

figure, (profile, gauges) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
profile.plot(chainage, bank, "k--", label="bank")
profile.plot(x, level.max(0), label="highest water")
profile.plot(chainage, bed, color="saddlebrown", label="bed")
profile.set(xlabel="chainage (m)", ylabel="level (m)")
gauges.plot(6 + t / 3600, discharge[:, [0, -1]], label=["at 0 m", "at 6000 m"])
gauges.set(xlabel="hour of the day", ylabel="discharge (m³/s)")
profile.legend()
gauges.legend()
figure.savefig(Path(sys.argv[1], "answer.png"))
