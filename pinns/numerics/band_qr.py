"""The triangle R of a QR factorisation, for a matrix whose every row lies within a narrow band of columns."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Rows(NamedTuple):
    """Blocks of rows. Those of one block share their columns."""

    values: Tensor  # [blocks, rows, entries]
    columns: Tensor  # [blocks, entries]


def triangle(parts: Sequence[Rows], size: int, bandwidth: int) -> Tensor:
    """[size, bandwidth + 1]: each row of R from its diagonal on. A dense QR sweeps down the band."""
    found = parts[0].values.new_zeros(size, bandwidth + 1)
    stretch = max(bandwidth // 4, 32)
    width = stretch + bandwidth
    stretches = [part.columns.amin(1) // stretch for part in parts]
    left_over = found.new_zeros(width, width)
    for number, start in enumerate(range(0, size, stretch)):
        rows = [left_over]
        for (values, columns), own in zip(parts, stretches, strict=True):
            entries, places = values[own == number], columns[own == number, None] - start
            dense = entries.new_zeros(*entries.shape[:2], width)
            rows.append(dense.scatter_add_(2, places.expand_as(entries), entries).flatten(0, 1))
        upper = torch.linalg.qr(torch.cat(rows), mode="r").R.contiguous()
        done = min(stretch, size - start)
        found[start : start + done] = upper.as_strided((done, bandwidth + 1), (width + 1, 1))
        left_over = torch.nn.functional.pad(upper[stretch:, stretch:], (0, stretch, 0, stretch))
    return found


def as_rows(band: Tensor) -> Rows:
    """The rows of a matrix in the form that `triangle` returns."""
    places = torch.arange(len(band), device=band.device)[:, None] + torch.arange(band.shape[1], device=band.device)
    return Rows(band[:, None], places.clamp_max(len(band) - 1))
