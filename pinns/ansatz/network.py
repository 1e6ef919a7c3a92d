"""The network inside an ansatz: ours, or any nn.Module of the user's from [n, inputs] to [n, outputs]."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pinns.errors import InputError, require
from pinns.io.configured import Blueprint
from pinns.numerics.chebyshev import Chebyshev
from pinns.numerics.jets import Jet
from pinns.numerics.networks import MLP

Description = Mapping[str, Any]  # {class_path, init_args}


def mlp(**arguments: Any) -> Description:
    return {"class_path": "pinns.MLP", "init_args": arguments}


def make_network(description: Description, inputs: int, outputs: int) -> nn.Module:
    """A module from jets [inputs, n] to a jet [outputs, n], with new weights."""
    blueprint = Blueprint.of(description, nn.Module, "network")
    if issubclass(blueprint.cls, MLP | Chebyshev):
        return blueprint.build(inputs=inputs, outputs=outputs)
    module = _with_parts(blueprint).build(inputs=inputs, outputs=outputs)
    _keep_all_tensors(module)
    _refuse_unfit(module.double(), inputs, outputs)
    return OnJets(module)


class OnJets(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Jet) -> Jet:
        return Jet.cat(inputs).through(self.module)


def _with_parts(blueprint: Blueprint) -> Blueprint:
    """With each argument that describes a module, such as an activation, built."""
    arguments = dict(blueprint.arguments)
    for name, value in arguments.items():
        if isinstance(value, Mapping) and "class_path" in value:
            arguments[name] = _with_parts(Blueprint.of(value, nn.Module, f"network.{name}")).build()
    return replace(blueprint, arguments=arguments)


def _keep_all_tensors(network: nn.Module) -> None:
    """Random features are often plain attributes. As buffers they are saved, and follow the device and the type."""
    for module in network.modules():
        for name, value in list(itertools.chain(vars(module).items(), module.named_buffers(recurse=False))):
            if isinstance(value, Tensor):
                delattr(module, name)
                module.register_buffer(name, value)


@torch.no_grad()
def _refuse_unfit(network: nn.Module, inputs: int, outputs: int) -> None:
    name = f"network: {type(network).__name__}"
    points = torch.linspace(-1, 1, 7 * inputs, dtype=torch.float64).view(7, inputs)
    try:
        whole, part = network(points.clone()), network(points[:3].clone())
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} fails on float64 points [n, {inputs}] ({error})") from None
    shape = getattr(whole, "shape", None)
    require(shape == (7, outputs), f"{name} must map [n, {inputs}] to [n, {outputs}], but for n = 7 it gave {shape}")
    pointwise = torch.allclose(whole[:3], part, rtol=1e-9, atol=1e-12)
    require(pointwise, f"{name} must give each point its own fixed value, so it cannot have dropout or batch norm")
