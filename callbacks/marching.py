"""Time windows for conservation laws that one network cannot hold."""

from pinns.callbacks.epsilon import EpsilonReduction
from pinns.shock import ShockPINN


class EpsilonMarching(EpsilonReduction):
    def advance(self, model: ShockPINN) -> bool:
        return super().advance(model)
