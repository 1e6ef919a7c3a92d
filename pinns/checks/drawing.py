"""Figures without pyplot, so that no window opens and the user's own plots are left alone."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np


def pixels(draw: Callable[[Any], None], dpi: int = 100) -> np.ndarray:
    """The figure that `draw` fills, as RGB [height, width, 3]."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.usetex": False}):
        canvas = FigureCanvasAgg(Figure(dpi=dpi))
        draw(canvas.figure)
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def png(image: np.ndarray) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
