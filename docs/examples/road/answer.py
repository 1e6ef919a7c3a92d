"""How long the queue gets, and how long the drive takes: python answer.py RUN"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import cumulative_trapezoid

import pinns

VMAX, JAM, LANE_DROP = 80, 100, 12  # km/h, vehicles for each km of a lane, km

road = pinns.load(sys.argv[1])
t, x = np.arange(0, road.bounds["t"][1], 1 / 120), np.linspace(0, 14, 1401)
rho = road(t[:, None], x).reshape(len(t), len(x))
speed = VMAX * (1 - rho / (JAM * np.where(x < LANE_DROP, 3, 2)))
queue = np.mean(speed[:, x < LANE_DROP] < VMAX / 2, axis=1) * LANE_DROP

# Nobody overtakes, so a vehicle leaves once all that were ahead of it have left.
entered, left = cumulative_trapezoid((rho * speed)[:, [0, -1]], t, axis=0, initial=0).T
minutes = 60 * (np.interp(entered + rho[0].mean() * x[-1], left, t, right=np.nan) - t)

print(f"longest queue: {queue.max():.1f} km, {60 * t[queue.argmax()]:.0f} minutes after the start")
print(f"the drive takes from {np.nanmin(minutes):.0f} to {np.nanmax(minutes):.0f} minutes")

figure, (speeds, drive) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained", sharex=True)
figure.colorbar(speeds.pcolormesh(6 + t, x, speed.T, vmin=0, vmax=VMAX), label="speed (km/h)")
speeds.set(xlabel="hour of the day", ylabel="km")
drive.plot(6 + t, minutes)
drive.set(xlabel="hour of setting off", ylabel="minutes for the 14 km", ylim=0)
figure.savefig(Path(sys.argv[1], "answer.png"))
