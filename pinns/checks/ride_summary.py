"""The facts of a ride in a few lines. The rest is in metrics.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinns.problems.tracks.train import TURNED

MOST_ITEMS = 8  # in one line


def summary(facts: Mapping[str, Any], has_seats: bool) -> list[str]:
    turns = sum(event["event"] == TURNED for event in facts["events"])
    distance = round(facts["distance"], 6)
    ending = f"{facts['outcome']} at t = {facts['ride_time']:.6g} s, {distance:z.6g} m along the track from its start"
    lines = [
        *_track(facts["track"]),
        ending + (f"; turned round {turns} time(s)" if turns else ""),
        "top speed {top_speed:.4g} m/s, peak {peak_g:.3g} g, energy balance {energy_balance:.1e}".format(**facts),
    ]
    for axis, peaks in facts["peaks"].items():
        if max(abs(peaks["min"]["value"]), abs(peaks["max"]["value"])) >= 0.005:
            lines.append(_forces(axis, peaks, facts["g_held"][axis], has_seats))
    if facts["crests"]:
        lines.append(
            "over crests: " + _listed(["{speed:.3g} m/s at {s:.4g} m".format(**each) for each in facts["crests"]])
        )
    if facts["sections"]:
        passage = "{kind} at {start:g} m, {speed_in:.3g} to {speed_out:.3g} m/s"
        passages = [passage.format(**each | {"speed_out": round(each["speed_out"], 6)}) for each in facts["sections"]]
        lines.append("sections: " + _listed(passages))
    return lines


def _track(facts: Mapping[str, Any]) -> list[str]:
    line = "track: {length:.6g} m long, with {up} up".format(**facts)
    line += ", banked" if facts["banking"] else ", without banking"
    if "points" in facts:
        line += "; {distance_rms:.2g} m from its {points} points (at most {distance_max:.2g} m)".format(**facts)
    lines = [line]
    if facts.get("left_out"):
        lines.append("columns of the track left out: " + _listed(facts["left_out"]))
    if facts.get("pauses"):
        lines.append(f"{facts['pauses']} pause(s) in the survey were taken out")
    if "assumed" in facts:
        lines.append(
            "assumed: the points drift by up to {accuracy:.2g} m, so waves under {shortest_wave:g} m are not track; "
            "set `smoothing` if you know better".format(**facts["assumed"])
        )
    if facts["corners"]:
        places = _listed([f"{s:.5g} m" for s in facts["corners"]])
        lines.append(f"the g-forces leave out the corners, where they have no bound: {places}")
    return lines


def _forces(axis: str, peaks: Mapping[str, Any], held: Sequence[Mapping[str, float]], has_seats: bool) -> str:
    def place(peak: Mapping[str, Any]) -> str:
        return f"at {peak['s']:.4g} m" + (f" ({peak['seat']})" if has_seats else "")

    low, high = (f"{peaks[end]['value']:z.2f} g {place(peaks[end])}" for end in ("min", "max"))
    line = f"{axis}: {low} to {high}; jerk {abs(peaks['jerk']['value']):.2f} g/s"
    extremes = [each for each in held[:1] if each["level"] <= 0] + [each for each in held[-1:] if each["level"] > 0]
    for each in extremes:
        line += f"; {'above' if each['level'] > 0 else 'below'} {each['level']:g} g for {each['longest']:.2f} s"
    return line


def _listed(items: Sequence[str]) -> str:
    more = f"; and {len(items) - MOST_ITEMS} more" if len(items) > MOST_ITEMS else ""
    return "; ".join(items[:MOST_ITEMS]) + more
