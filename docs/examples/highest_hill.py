"""The highest second hill that the lightest train still clears, from one fit and its gradient."""

import torch

import pinns

LIGHTEST, CLEARANCE = 2000.0, 2.0  # kg, and the m/s that it must keep all the way over

model = pinns.TrackPINN(
    track={"x": "300*u", "z": "30*exp(-(u/0.2)**2) + h*exp(-((u - 0.65)/0.12)**2)"},
    constants={"h": 20},
    ranges={"h": [15, 30], "mass": [LIGHTEST, 8000]},
    v0=3,
    friction=0.02,
    drag_linear=0,
    drag_quadratic=2,
    t_end=60,
)
ride = pinns.fit(model, "runs/hill")

over_the_hill = torch.linspace(150, 260, 2201, dtype=torch.float64)
h = torch.tensor(15.0, dtype=torch.float64, requires_grad=True)
for _ in range(4):  # Newton's method on v², which is nearly linear in h
    slowest = ride.by_distance(over_the_hill, h=h, mass=LIGHTEST)[:, 1].min()
    excess = slowest**2 - CLEARANCE**2
    (slope,) = torch.autograd.grad(excess, h)
    h = (h - excess / slope).detach().requires_grad_()
print(f"highest hill: {h.item():.3f} m")
