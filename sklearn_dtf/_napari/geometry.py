"""Where a layer lies in napari's world, and how an image layer and its strokes go together."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._app.examples import Example
from .._app.project import check_grid
from ..datasets._files import Layout, Spacing


def example_of(image: Any, strokes: Any) -> Example:
    """Read two layers, or raise a ``ValueError`` that says why they do not go together.

    The strokes are a copy, since the user paints on.
    """
    shape, painted = grid(image), grid(strokes)
    # napari lines layers up by their last axes, so only a first axis can be left over.
    has_channels_first = not image.rgb and painted == shape[1:]
    if painted != shape and not has_channels_first:
        raise ValueError(
            f'"{strokes.name}" has the shape {times(painted)}, but "{image.name}" has '
            f"{times(shape)}. Choose another layer, or press New."
        )
    check_grid(painted, image.name)
    corners = _corners(image, painted)
    steps = (corners[1:] - corners[0]) / np.array(painted)[:, None]
    if np.abs(corners - _corners(strokes, painted)).max() > np.linalg.norm(steps, axis=1).min() / 2:
        raise ValueError(
            f'"{strokes.name}" does not lie on "{image.name}". Give both the same scale and '
            "position, or press New."
        )
    n_channels = math.prod(_finest(image).shape) // math.prod(painted)
    layout = Layout(
        painted, n_channels, 0 if has_channels_first else -1, _spacing(steps, image.units)
    )
    return Example(image.name, _finest(image), np.array(_finest(strokes)), layout)


def grid(layer: Any) -> tuple[int, ...]:
    """Return a layer's shape, without the colours."""
    return tuple(_finest(layer).shape[: layer.ndim])


def placement(layer: Any, ndim: int) -> dict[str, Any]:
    """Return the attributes that lay a layer of ``ndim`` axes on the last axes of this one."""
    return {
        "scale": layer.scale[-ndim:],
        "translate": layer.translate[-ndim:],
        "rotate": layer.rotate[-ndim:, -ndim:],
        "shear": layer.shear[-math.comb(ndim, 2) :],
        "affine": layer.affine.affine_matrix[-ndim - 1 :, -ndim - 1 :],
        "units": layer.units[-ndim:],
    }


def times(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _finest(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _corners(layer: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return where the origin of the last axes, and the end of each, lie in the world."""
    points = np.pad(np.diag(shape), ((1, 0), (layer.ndim - len(shape), 0)))
    return np.array([layer.data_to_world(point)[-len(shape) :] for point in points])


def _spacing(steps: NDArray[np.float64], units: Any) -> Spacing | None:
    """Return the length of a step along each axis, in the last axis's unit.

    There is none if the units differ in kind, as those of time and of space do.
    """
    units = units[-len(steps) :]
    if not all(unit.is_compatible_with(units[-1]) for unit in units):
        return None
    factors = [(1 * unit).m_as(units[-1]) for unit in units]
    return tuple(np.linalg.norm(steps * factors, axis=1).tolist())
