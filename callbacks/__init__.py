"""One decision each. A `Decision` shapes the fit and is part of its schedule; the others watch and save it."""

from pinns.callbacks.adaptation import Adaptation
from pinns.callbacks.calibration import Calibration
from pinns.callbacks.continuation import Continuation, Decision, Plateau
from pinns.callbacks.curriculum import Curriculum
from pinns.callbacks.epsilon import EpsilonReduction
from pinns.callbacks.interrupts import Interrupts
from pinns.callbacks.lbfgs import LBFGSRefinement
from pinns.callbacks.marching import EpsilonMarching
from pinns.callbacks.moving import MovingWindows
from pinns.callbacks.ownership import Ownership
from pinns.callbacks.parameter import ParameterContinuation
from pinns.callbacks.progress import StageBar
from pinns.callbacks.refinement import Refinement
from pinns.callbacks.refreeze import RefreezeSpeed
from pinns.callbacks.report import Report
from pinns.callbacks.saving import SaveRun
from pinns.callbacks.tracking import Tracking
from pinns.callbacks.windows import Windows

__all__ = [
    "Adaptation",
    "Calibration",
    "Continuation",
    "Curriculum",
    "Decision",
    "EpsilonMarching",
    "EpsilonReduction",
    "Interrupts",
    "LBFGSRefinement",
    "MovingWindows",
    "Ownership",
    "ParameterContinuation",
    "Plateau",
    "Refinement",
    "RefreezeSpeed",
    "Report",
    "SaveRun",
    "StageBar",
    "Tracking",
    "Windows",
]
