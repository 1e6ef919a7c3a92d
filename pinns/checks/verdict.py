"""From what a check found to the status of the fit."""

from typing import NamedTuple

from pinns.checks.outcome import Outcome

PASSING = ("ok", "unchecked")


class Verdict(NamedTuple):
    status: str  # ok, unchecked, inaccurate, diverged or interrupted
    message: str


def judge(outcome: Outcome, tolerance: float, complete: bool, note: str) -> Verdict:
    """`note` says why the schedule ended early, if it did."""
    note = f" The schedule ended early: {note}." if note else ""
    if not complete:
        return Verdict("inaccurate", f"only part of the time span was solved.{note} {outcome.remedy}")
    if outcome.objections:
        return Verdict("inaccurate", f"{'; '.join(outcome.objections)}.{note}")
    if outcome.error is None:
        return Verdict("unchecked", f"NOT CHECKED, since {outcome.measure or 'the model has no `reference`'}.{note}")
    margin = f" +- {outcome.reference_error:.1e}" if outcome.reference_error else ""
    found = f"error {outcome.error:.2e}{margin} ({outcome.measure})"
    if outcome.error + outcome.reference_error <= tolerance:
        return Verdict("ok", f"{found}, tolerance {tolerance:g}.{note}")
    if outcome.error <= tolerance:
        cause = f"the reference is too coarse to confirm {tolerance:g}. Raise reference_cells."
        return Verdict("inaccurate", f"{found}: {cause}")
    return Verdict("inaccurate", f"{found} is beyond the tolerance {tolerance:g}.{note} {outcome.remedy}")
