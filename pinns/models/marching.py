"""The base of every problem that is solved window by window in time."""

from typing import Any, Generic

from pinns.ansatz.timeline import Timeline, W
from pinns.io.configured import distrusting
from pinns.models.pinn import PINN
from pinns.training.stage import Stage


class MarchingPINN(PINN, Generic[W]):
    """A stage's `interval` opens a window if it starts where the current one ends, and otherwise moves that end."""

    timeline: Timeline[W]
    t_end: float

    def next_window(self, end: float) -> W:
        """A new window, from where the current one ends."""
        raise NotImplementedError

    def resized_window(self, end: float) -> W:
        """What takes the place of the current window if it has another end."""
        raise NotImplementedError

    def restored_window(self, settings: dict[str, Any]) -> W:
        """A window from its `settings`, with any weights."""
        raise NotImplementedError

    @property
    def window(self) -> W:
        """The one in training."""
        return self.timeline.current

    def window_history(self) -> list[dict[str, float]]:
        """The records of the good stages on the current interval."""
        interval = self.stage.interval or (None, None)
        return [record for record in self.progress.history if (record.get("start"), record.get("end")) == interval]

    def prepare(self, stage: Stage) -> Stage:
        before = self.window
        start, end = stage.interval or (before.start, before.end)
        if start == before.end < end:
            self.timeline.append(self.next_window(end).to(self.device))
        elif end != before.end:
            self.timeline.current = self.resized_window(end).to(self.device)
        if self.window is not before:
            self.progress.damping = self.first_damping
        return super().prepare(stage)

    def solved(self) -> dict[str, tuple[float, float]]:
        return {**self.domain, "t": (self.domain["t"][0], self.window.end)}

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"windows": self.timeline.saved()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        windows = []
        with distrusting():
            for saved in state["windows"]:
                windows.append(self.restored_window(saved))
                windows[-1].load_state_dict(saved["weights"])
        self.timeline = Timeline(windows)
