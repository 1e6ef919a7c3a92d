"""Collocation points for each time interval and each epsilon stage."""

from pinns.datamodules.box import BoxDataModule
from pinns.datamodules.cells import CellDataModule
from pinns.datamodules.collocation import Collocation, Sampler
from pinns.datamodules.interval import IntervalDataModule
from pinns.datamodules.mesh import MeshDataModule
from pinns.datamodules.moving import MovingDataModule
from pinns.datamodules.shock import ShockDataModule
from pinns.datamodules.surrogate import SurrogateDataModule
from pinns.datamodules.sweep import SweepDataModule

__all__ = [
    "BoxDataModule",
    "CellDataModule",
    "Collocation",
    "IntervalDataModule",
    "MeshDataModule",
    "MovingDataModule",
    "Sampler",
    "ShockDataModule",
    "SurrogateDataModule",
    "SweepDataModule",
]
