"""Networks and an optimiser of one's own, on the Burgers shock. Run it, or name the classes in a config."""

import torch
from lightning.pytorch import seed_everything
from torch import nn

import pinns


class Stack(nn.Module):
    """Linear layers with SiLU between them."""

    def __init__(self, inputs: int, outputs: int, width: int = 12):
        super().__init__()
        layers = [nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)]
        self.layers = nn.Sequential(*layers)

    def forward(self, points):
        return self.layers(points)


class Fourier(nn.Module):
    """Sines and cosines of random frequencies, before such a stack."""

    def __init__(self, inputs: int, outputs: int, features: int = 6):
        super().__init__()
        self.frequencies = torch.randn(inputs, features)
        self.stack = Stack(2 * features, outputs)

    def forward(self, points):
        angles = points @ self.frequencies
        return self.stack(torch.cat([torch.sin(angles), torch.cos(angles)], dim=-1))


ADAMW = {
    "optimizer": {"class_path": "torch.optim.AdamW", "init_args": {"lr": 3e-3}},
    "lr_scheduler": {"class_path": "torch.optim.lr_scheduler.ExponentialLR", "init_args": {"gamma": 0.9}},
    "steps": 20,
}
SHOCK = {"law": "burgers", "initial": {"u": [1, 0]}, "breaks": [0], "x_range": [-1, 1], "t_end": 0.4}
COARSE = {"epsilon_end": 0.002, "tolerance": 0.01}

VARIANTS = {
    "silu": {"network": Stack},
    "fourier": {"network": {"class_path": Fourier, "init_args": {"features": 8}}},
    "adamw": {"width": 8, "phases": [ADAMW, {"optimizer": "gauss_newton", "steps": 24}]},
}

if __name__ == "__main__":
    for name, parts in VARIANTS.items():
        seed_everything(0)
        pinns.fit(pinns.ShockPINN(**SHOCK, **COARSE, **parts), name=name)
