"""Which way is up for a car on a track that does not say.

Its left stays level, so that it is upright on a road. Where the track is near vertical, level means nothing, and
the car is carried through without twist. That may leave it upside down, as at the top of a loop. It stays so only
while the track goes on bending the same way, so that a cusp or a half loop is followed by a roll upright.
"""

import numpy as np

from pinns.problems.tracks.resampling import runs

VERTICAL = 0.9  # T_z above which a level left is given up
STEEP = 0.5  # T_z below which it is taken up again
BENDING = 0.05  # of the curvature with which a loop began: below it, the loop is over


def turned(left: np.ndarray, forward: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """`left` [n, 3] after a roll by `angle`, which is positive when the left side goes down."""
    return left * np.cos(angle)[:, None] - np.cross(forward, left) * np.sin(angle)[:, None]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def natural_left(s: np.ndarray, forward: np.ndarray, curvature: np.ndarray, loops: bool) -> np.ndarray:
    """The unit vectors to the left [n, 3] at the places `s`. Without `loops` the car is always upright."""
    level = _level_left(forward)
    if not loops:
        return level
    steepness = np.abs(forward[:, 2])
    twist = np.r_[0, _twist(level, forward).cumsum()]
    pitching = (curvature * np.cross(forward, level)).sum(1)  # toward the level frame's up
    roll = np.zeros(len(s))  # against the level frame
    for start, end in runs(steepness > STEEP):
        vertical = start + np.flatnonzero(steepness[start:end] > VERTICAL)
        if not len(vertical):
            continue
        start, end = max(start - 1, 0), min(end, len(s) - 1)
        first, last = max(vertical[0] - 1, 0), min(vertical[-1] + 1, len(s) - 1)
        if start == 0 and steepness[0] > VERTICAL:  # a track that begins vertical is upright when it levels out
            roll[: last + 1] = twist[last] - twist[: last + 1]
            continue
        half_turns = np.round((twist[last] - twist[first]) / np.pi)
        if half_turns == 0 and steepness[vertical].max() < 0.99:
            continue
        entry, passage = roll[start], slice(start, end + 1)
        carried = entry - (twist[passage] - twist[start])
        target = np.pi * (np.round(entry / np.pi) - half_turns)
        levels_out = steepness[end] <= VERTICAL
        share = (s[passage] - s[start]) / (s[end] - s[start])
        roll[passage] = carried + share * (target - carried[-1]) * levels_out
        roll[end + 1 :] = target
        if np.cos(target) < 0:
            # The loop goes on until the track stops bending or is vertical again.
            bending = pitching[end:] * np.sign(pitching[last]) > BENDING * np.abs(pitching[passage]).max()
            stops = end + np.flatnonzero(~bending | (steepness[end:] > VERTICAL))
            if len(stops) and steepness[stops[0]] <= STEEP:
                share = ((s - s[stops[0]]) / (s[end] - s[start])).clip(0, 1)
                roll += np.pi * share**2 * (3 - 2 * share)
    return turned(level, forward, roll)


def _level_left(forward: np.ndarray) -> np.ndarray:
    """Where the track is exactly vertical, it is that of the last place where it was not."""
    level = np.cross([0, 0, 1], forward)
    known = np.flatnonzero(np.linalg.norm(level, axis=1) > 1e-6)
    if not len(known):
        return np.tile([0.0, 1.0, 0.0], (len(forward), 1))
    level = level[known[(np.searchsorted(known, np.arange(len(level)), side="right") - 1).clip(0)]]
    return unit(level - forward * (level * forward).sum(1, keepdims=True))


def _twist(left: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """The roll of each frame against the one before it, when that is carried along by the least rotation."""
    halfway = unit(forward[1:] + forward[:-1])
    carried = left[:-1] - 2 * halfway * (left[:-1] * halfway).sum(1, keepdims=True)
    return np.arctan2(-(left[1:] * np.cross(forward[1:], carried)).sum(1), (left[1:] * carried).sum(1))
