"""From an image layer and its strokes to a model and a map."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import DecisionTreeField, ImageFeatures

UNPAINTED = 0
MAX_PIXELS = 100_000_000
"""Each update copies the strokes and labels every pixel, in memory."""


@dataclass(frozen=True)
class Result:
    model: DecisionTreeField
    labels: NDArray[Any]
    doubt: NDArray[np.float32] | None
    """1 where the two most probable classes tie, and 0 where one is certain."""


@dataclass
class Painting:
    """The layers at one moment. The strokes are a copy, since the user paints on."""

    image: Any
    strokes: NDArray[Any]
    spacing: tuple[float, ...]
    channel_axis: int
    model: DecisionTreeField | None = None

    @classmethod
    def of(cls, image: Any, strokes: Any) -> "Painting":
        """Read two layers, or raise a ``ValueError`` that says why they do not go together."""
        shape, painted = grid(image), grid(strokes)
        # napari lines layers up by their last axes, so only a first axis can be left over.
        has_channels_first = not image.rgb and painted == shape[1:]
        if painted != shape and not has_channels_first:
            raise ValueError(
                f'"{strokes.name}" has the shape {_times(painted)}, but "{image.name}" has '
                f"{_times(shape)}. Choose another layer, or press New."
            )
        check_grid(painted, image.name)
        spacing = tuple(abs(float(size)) for size in image.scale[-len(painted) :])
        apart = np.abs(_corners(image, painted) - _corners(strokes, painted)).max()
        if apart > min(spacing) / 2:
            raise ValueError(
                f'"{strokes.name}" does not lie on "{image.name}". Give both the same scale and '
                "position, or press New."
            )
        return cls(
            _finest(image), np.array(_finest(strokes)), spacing, 0 if has_channels_first else -1
        )

    def equals(self, other: "Painting") -> bool:
        is_same_image = self.image is other.image and self.spacing == other.spacing
        return is_same_image and np.array_equal(self.strokes, other.strokes)

    def update(self, spread: float, with_doubt: bool) -> Iterator[Result | None]:
        """Fit unless that is done, and predict; in between, yield to any newer update."""
        is_real = np.issubdtype(self.image.dtype, np.floating)
        X, y = [np.ma.masked_invalid(self.image) if is_real else self.image], [self.strokes]
        if self.model is None:
            _check_classes(self.strokes)
            # A fixed seed and no warm start: the map follows from the strokes alone.
            self.model = DecisionTreeField(
                features=ImageFeatures(spacing=self.spacing),
                label_style="strokes",
                ignore_label=UNPAINTED,
                spatial_ndim=self.strokes.ndim,
                channel_axis=self.channel_axis,
                n_jobs=-1,
                random_state=0,
            ).fit(X, y)
            yield None
        model = copy.copy(self.model).set_params(spread=spread)
        if with_doubt:
            marginals = model.predict_proba(X, known=y)[0]
            plain, no_data = np.ma.getdata(marginals), np.ma.getmaskarray(marginals)[..., 0]
            labels = np.where(no_data, UNPAINTED, model.classes_[plain.argmax(axis=-1)])
            ranked = np.sort(plain, axis=-1)
            doubt = np.where(no_data, 0, 1 - ranked[..., -1] + ranked[..., -2])
        else:
            labels, doubt = np.ma.filled(model.predict(X, known=y)[0], UNPAINTED), None
        yield Result(model, np.asarray(labels, self.strokes.dtype), doubt)


def describe(result: Result) -> str:
    """Say how the layers were read, and in a volume where to look."""
    model, shape = result.model, result.labels.shape
    channels = f" with {model.n_features_in_} channels" if model.n_features_in_ > 1 else ""
    kind = "a volume" if len(shape) == 3 else "an image"
    text = f"{len(model.classes_)} classes in {kind} of {_times(shape)}{channels}."
    if result.doubt is not None and len(shape) == 3:
        text += f" Least sure in slice {result.doubt.sum(axis=(1, 2)).argmax()}."
    return text


def grid(layer: Any) -> tuple[int, ...]:
    """Return a layer's shape, without the colours."""
    return tuple(_finest(layer).shape[: layer.ndim])


def check_grid(shape: tuple[int, ...], name: str) -> None:
    if len(shape) > 3:
        raise ValueError(
            f'"{name}" has {len(shape)} axes to paint on, but a volume has three. If the first '
            "holds channels, press New and say so; otherwise take one time point."
        )
    if math.prod(shape) > MAX_PIXELS:
        raise ValueError(
            f'"{name}" has {math.prod(shape):,} pixels; the limit is {MAX_PIXELS:,}. Paint on a '
            "part of it, and save the model for the whole."
        )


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


def _finest(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _corners(layer: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return where the origin of the last axes, and the end of each, lie in the world."""
    points = np.pad(np.diag(shape), ((1, 0), (layer.ndim - len(shape), 0)))
    return np.array([layer.data_to_world(point)[-len(shape) :] for point in points])


def _check_classes(strokes: NDArray[Any]) -> None:
    classes = np.unique(strokes[strokes != UNPAINTED])
    if len(classes) == 0:
        raise ValueError("Paint with two labels or more, such as 1 on an object and 2 around it.")
    if len(classes) == 1:
        raise ValueError(
            f"Only label {classes[0]} is painted. Paint something else, such as the background, "
            "with another label."
        )


def _times(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))
