"""The most friction with which each train still gets home: python answer.py RUN"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import pinns

LAST_CREST, LEAST_SPEED = 430, 3  # m along the track, and the m/s that a train must keep there

trains = pinns.load(sys.argv[1])
friction = np.linspace(*trains.bounds["friction"], 101)
figure, axes = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
for mass in (2000, 4000, 6000):
    speed = trains.by_distance(LAST_CREST, friction=friction, mass=mass)[:, 1]  # NaN if it stalls before
    passes = np.isfinite(speed)
    most = np.interp(-(LEAST_SPEED**2), -(speed[passes] ** 2), friction[passes])
    print(f"{mass} kg: friction up to {most:.4f}")
    axes.plot(friction, speed, label=f"{mass} kg")
axes.axhline(LEAST_SPEED, color="gray", linestyle=":")
axes.set(xlabel="friction", ylabel="speed on the last crest (m/s)", ylim=0)
axes.legend()
figure.savefig(Path(sys.argv[1], "answer.png"))
