"""From format 1 to format 2.

Format 1 kept the progress as one flat dict, the schedule's weights in its callback, and windows without their scales.
A law's scales are derived again, as format 1 did on every load. Those of a motion are recovered from the window.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor

from pinns.ansatz.relaxation import Inheritance, Relaxation
from pinns.ansatz.timeline import Timeline
from pinns.ansatz.trajectory import Trajectory
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants
from pinns.training.phases import Phase

Plain = dict[str, Any]
COUNTS = ("seed", "damping", "status", "phase", "phase_step", "step", "evaluations", "retries", "divergences")
NOT_PARAMETERS = ("start", "end", "window", "surrogate", "data_weight")
LEAST_SPREAD = 1e-3
TURNED = "turned round"


class Model(Protocol):
    """What is asked of the model. Only laws have `window_on`, and only rides `surrogate_phases`."""

    phases: tuple[Phase, ...]
    surrogate_phases: tuple[Phase, ...]
    constants: Constants
    repeats: bool
    timeline: Timeline[Trajectory]

    def first_state(self, points: Tensor) -> Tensor: ...

    def window_on(self, interval: tuple[float, float], inheritance: Inheritance | None) -> Relaxation: ...


def upgrade(contents: Plain, model: Model) -> None:
    weights = contents["state_dict"]
    old = weights["_extra_state"]
    state: Plain = {"progress": _progress(old, contents, model), "constants": {}}
    if hasattr(model, "window_on"):
        _number_intervals(state["progress"], old)
        state["windows"] = _law_windows(old["windows"], weights, model)
    elif hasattr(model, "timeline"):
        state["windows"] = _motion_windows(old, weights, model)
        if model.repeats and model.constants.bounds:
            _fix_unknowns(state, contents, model)
    if "windows" in state:
        weights["timeline.current.net.weights"] = state["windows"][-1]["weights"]["net.weights"]
    weights["_extra_state"] = state
    _upgrade_lightning(contents)
    contents["pinns"]["format"] = 2


# The progress.


def _progress(old: Plain, contents: Plain, model: Model) -> Plain:
    watch: Plain = next((state for state in contents.get("callbacks", {}).values() if "waited" in state), {})
    best = watch.get("best")
    return {name: old[name] for name in (*COUNTS, "history", "note", "verdict")} | {
        "stage": _stage(old, contents, model),
        "step_scale": old["caution"],
        "stage_weights": watch.get("good") or [],
        "phase_weights": old["anchor"],
        "best": best and (best["loss"], best["weights"], best["damping"]),
    }


def _stage(old: Plain, contents: Plain, model: Model) -> Plain:
    stage = old["stage"]
    if "surrogate" in stage:
        phases = [phase.settings for phase in model.surrogate_phases]
    else:
        phases = [phase.settings for phase in model.phases]
        for decision in contents.get("recipe", {}).get("schedule", []):
            if decision["class_path"].endswith(".LBFGSRefinement"):
                phases.append({"optimizer": "lbfgs", **decision["init_args"]})
    return {
        "parameters": {name: value for name, value in stage.items() if name not in NOT_PARAMETERS},
        "interval": (stage["start"], stage["end"]) if "start" in stage else None,
        "trains": "surrogate" if "surrogate" in stage else "solution",
        "phases": phases,
        "target": old["target"],
        "data_weight": stage.get("data_weight"),
    }


def _upgrade_lightning(contents: Plain) -> None:
    callbacks = contents.get("callbacks", {})
    if "Report" in callbacks:
        callbacks["SaveRun"] = callbacks.pop("Report")
    for name, state in callbacks.items():
        if "waited" in state:
            own = {
                key: value for key, value in state.items() if key not in ("best", "good", "mark", "waited", "failures")
            }
            callbacks[name] = {
                "state": own,
                "level": state["mark"],
                "waited": state["waited"],
                "failures": state["failures"],
            }
    for optimizer in contents.get("optimizer_states", []):
        for group in optimizer["param_groups"]:
            group.setdefault("lr", 1.0)


# Laws.


def _number_intervals(progress: Plain, old: Plain) -> None:
    """A stage named its window by number; now it names the interval."""

    def interval(record: Mapping[str, float]) -> Plain:
        if "window" not in record:
            return {}
        return {"start": old["windows"][int(record["window"])]["start"], "end": record["end"]}

    progress["history"] = [record | interval(record) for record in old["history"]]
    progress["stage"]["interval"] = tuple(interval(old["stage"]).values()) or None


def _law_windows(windows: list[Plain], weights: Plain, model: Model) -> list[Plain]:
    saved = []
    for number, old in enumerate(windows):
        inheritance = Inheritance(old["table"], old["support"]) if "table" in old else None
        window = model.window_on((old["start"], old["end"]), inheritance)
        saved.append(_with_weights(window.settings(), window.net, weights.pop(f"forms.{number}.net.weights")))
    return saved


# Motions.


def _motion_windows(old: Plain, weights: Plain, model: Model) -> list[Plain]:
    fresh, in_training, windows = model.timeline.current, weights.pop("net.weights"), old["windows"]
    if not windows:  # the surrogate is still in training
        return [fresh.saved()]
    pace, rates = _motion_scales(windows[0], fresh, getattr(model, "track", None))
    hand_overs = [_hand_over(window) for window in windows]
    saved = []
    for number, window in enumerate(windows):
        scales = {"span": window["span"], "pace": pace, "rates": rates}
        scales |= {"slope": window["rate"][:, 0].tolist(), "spread": window["spread"][:, 0].tolist()}
        entry = hand_overs[number] | {"outcome": None}
        settings = {"interval": (window["start"], window["end"]), "entry": entry, "scales": scales, "exit": None}
        if number + 1 < len(windows):
            settings["exit"] = hand_overs[number + 1]
        elif window["end"] == window["start"]:
            settings["exit"] = hand_overs[number]
        saved.append(_with_weights(fresh.settings() | settings, fresh.net, window.get("weights", in_training)))
    last = saved[-1]
    if last["exit"] is None and old["status"] == "done":
        ending = {"state": _end_state(last, model), "event": None, "outcome": windows[-1].get("outcome")}
        last["exit"] = last["entry"] | ending
    if len(saved) > 1 and last["exit"] and last["exit"]["outcome"] and last["interval"][0] == last["interval"][1]:
        saved.pop()  # the end of the motion was a window of no length
    return saved


def _fix_unknowns(state: Plain, contents: Plain, model: Model) -> None:
    """Unknowns were trained with one window over the whole span. On resume, a search by marches starts from them."""
    weights, constants = contents["state_dict"], model.constants
    shares = weights["constants.weights"].sigmoid().tolist()
    for (name, (low, high)), share in zip(constants.bounds.items(), shares, strict=True):
        state["constants"][name] = constants.fixed[name] = low + (high - low) * share
    weights["constants.weights"] = torch.zeros(0, dtype=torch.float64)
    state["windows"][0]["entry"]["state"] = model.first_state(constants.weights.new_zeros(1, 1))[:, 0].tolist()
    state["progress"] |= {"status": "new", "phase": 0}
    contents |= {"optimizer_states": [], "recipe": contents.get("recipe", {}) | {"schedule": []}}
    contents.get("callbacks", {}).pop("Curriculum", None)


def _hand_over(window: Plain) -> Plain:
    return {
        "state": window["state"][:, 0].tolist(),
        "mode": {"direction": window["direction"]} if window.get("direction") else {},
        "event": TURNED if window.get("turned") else None,
        "outcome": window.get("outcome"),
    }


def _motion_scales(first: Plain, fresh: Trajectory, track: Any) -> tuple[float, list[float]]:
    """The first window's spread was that of the start over the ranges, plus LEAST_SPREAD * pace * rates."""
    scales = fresh.scales
    of_start = (
        torch.tensor(scales.spread, dtype=torch.float64) - LEAST_SPREAD * scales.pace * fresh.rate_scale[:, 0].cpu()
    )
    reach = ((first["spread"][:, 0] - of_start) / LEAST_SPREAD).tolist()
    # A ride's rates were speed / length and speed / (3 pace). Any other motion was given its pace.
    pace = scales.pace if track is None else reach[0] * track.length / (3 * reach[1])
    return pace, [each / pace for each in reach]


def _end_state(saved: Plain, model: Model) -> list[float]:
    window = Trajectory.restored(saved, model.constants)
    window.load_state_dict(saved["weights"])
    points = model.constants.points(model.constants.values(), torch.tensor([window.end], dtype=torch.float64)).cpu()
    return window(Jet(points[:1]), window.origin, points).value[:, 0].tolist()


# Networks.


def _with_weights(settings: Plain, network: Any, weights: Tensor) -> Plain:
    """The width was not saved either, but the number of weights tells it."""
    arguments = dict(settings["network"]["init_args"])
    inputs, outputs, depth = network.inputs, network.outputs, arguments["depth"]

    def size(width: int) -> int:
        hidden = width * (inputs + 1) + (depth - 1) * width * (width + 1)
        if arguments.get("corners"):
            return hidden + depth * (width // 2) + outputs * (inputs + depth * width + 1)
        return hidden + outputs * (width + 1)

    arguments["width"] = next((width for width in range(2, 4097) if size(width) == len(weights)), arguments["width"])
    return settings | {"network": settings["network"] | {"init_args": arguments}, "weights": {"net.weights": weights}}
