"""What the displays share: axes, colours, and images made fit for the screen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.sequences import load

PANEL_INCHES = 3.0
PANELS_PER_ROW = 5


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Plots need Matplotlib. Install sklearn_dtf with the extra "plot": '
            'pip install ".[plot]" in its source folder.'
        ) from error
    return plt


def one_axes(ax: Any) -> Any:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def several_axes(ax: Any, n: int) -> NDArray[Any]:
    """Return the ``n`` given axes as a flat array, or as many in a new figure."""
    if ax is not None:
        if np.size(ax) != n:
            raise ValueError(f"This plot has {n} panels, but ax holds {np.size(ax)} axes.")
        return np.ravel(ax)
    rows = -(-n // PANELS_PER_ROW)
    columns = -(-n // rows)
    size = (PANEL_INCHES * (columns + 0.3), PANEL_INCHES * rows)
    figure = pyplot().figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, place + 1) for place in range(n)])


def show(ax: Any, picture: Any, title: str | None = None, **options: Any) -> Any:
    ax.set(xticks=[], yticks=[])
    if title is not None:
        ax.set_title(title)
    return ax.imshow(picture, interpolation="nearest", **options)


def class_colours(n: int) -> NDArray[np.float64]:
    """Return ``(n, 4)`` colours, all different."""
    if n <= 20:
        paired = pyplot().get_cmap("tab20")(np.arange(20))
        return np.concatenate([paired[::2], paired[1::2]])[:n]
    return pyplot().get_cmap("turbo")(np.linspace(0, 1, n))


def class_names(classes: Any, names: Any) -> list[str]:
    labels = np.asarray(classes).tolist()
    if isinstance(names, Mapping):
        return [str(names.get(label, label)) for label in labels]
    if names is not None and len(names) != len(labels):
        raise ValueError(
            f"names has {len(names)} entries, but the classes are {labels}. Give one for each, or "
            "a dict from label to name."
        )
    return [str(name) for name in (labels if names is None else names)]


def for_screen(image: Any) -> NDArray[np.float64]:
    """Return ``(height, width, 3)`` colours from 0 to 1; NaN where the image has no data.

    It shows the first three channels, or of fewer the first. Any type but ``uint8`` is stretched.
    """
    image = load(image)
    if image.ndim not in (2, 3) or not image.size:
        raise ValueError(
            f"The image has shape {image.shape}; expected (height, width), with or without "
            "channels last. Pass one image, or one slice of a volume."
        )
    image = image.reshape(*image.shape[:2], -1)
    colours = np.ma.getdata(image)[..., [0, 1, 2] if image.shape[2] > 2 else [0, 0, 0]]
    valid: Any = ~np.ma.getmaskarray(image).any(axis=2) & np.isfinite(colours).all(axis=2)
    colours, low, high = colours.astype(float), 0.0, 255.0
    if image.dtype != np.uint8 and valid.any():
        low, high = np.percentile(colours[valid], [0.5, 99.5])
        if low == high:
            low, high = colours[valid].min(), colours[valid].max()
    return np.where(valid[..., None], ((colours - low) / (high - low or 1)).clip(0, 1), np.nan)


def channels_read_by(estimator: Any, image: Any) -> NDArray[Any]:
    """Return an image as the estimator reads it: channels last, without any probabilities."""
    first = estimator[0] if hasattr(estimator, "steps") else estimator
    image = load(image)
    if image.ndim == 3:
        image = np.moveaxis(image, getattr(first, "channel_axis", -1), -1)
    if isinstance(getattr(first, "init_", None), str):
        image = image[..., : -len(first.classes_)]
    return image


def marginals_of(estimator: Any, X: Any) -> Any:
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} has no predict_proba. Pass the model that gives the "
            "marginals, without a decision rule: of a pipeline, model[:-1]."
        )
    return estimator.predict_proba(X)
