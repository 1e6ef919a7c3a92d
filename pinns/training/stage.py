"""A stage: one problem on the way from an easy one to the one that was asked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

from pinns.errors import InputError
from pinns.training.phases import Phase


@dataclass(frozen=True)
class Stage(Mapping[str, float]):
    """An immutable value. Callbacks return the next one, and only the engine applies it.

    Args:
        parameters: Numbers that the residuals read, as `stage["epsilon"]`.
        interval: The span of time of the window in training. None leaves the windows as they are.
        trains: The part of the model that is trained.
        phases: The optimisers, in order. By default the model's.
        target: A loss at which the stage is good enough.
        data_weight: The weight of the measurements. By default the model's.
    """

    parameters: Mapping[str, float] = field(default_factory=dict)
    interval: tuple[float, float] | None = None
    trains: str = "solution"
    phases: tuple[Phase, ...] = ()
    target: float = 0.0
    data_weight: float | None = None

    def __getitem__(self, name: str) -> float:
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __setitem__(self, name: str, value: float) -> NoReturn:
        raise InputError(f"a Stage cannot be changed; return model.stage.changed({name}=...) from the callback")

    def changed(self, **parameters: float) -> Self:
        """The same stage with other values of some parameters."""
        return replace(self, parameters={**self.parameters, **parameters})

    def summary(self) -> dict[str, float]:
        """The numbers that tell this stage from others, for logs."""
        found = {name: float(value) for name, value in self.parameters.items()}
        if self.interval is not None:
            found["start"], found["end"] = map(float, self.interval)
        if self.trains != "solution":
            found[self.trains] = 1
        if self.data_weight is not None:
            found["data_weight"] = self.data_weight
        return found

    def saved(self) -> dict[str, Any]:
        return vars(self) | {
            "parameters": {name: float(value) for name, value in self.parameters.items()},
            "interval": self.interval and tuple(map(float, self.interval)),
            "phases": [phase.settings for phase in self.phases],
            "target": float(self.target),
        }

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**{**saved, "phases": tuple(Phase.of(settings) for settings in saved["phases"])})
