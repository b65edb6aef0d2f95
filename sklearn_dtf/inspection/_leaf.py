"""What one leaf of a pairwise factor's tree has learned."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._field import DecisionTreeField
from .._images.image import whole
from .._images.images import Images
from .._inference.energies import ABSENT
from .._model.lattice import check_one_lattice
from .._utils.params import check_int
from .._utils.threads import SERIAL
from ._drawing import class_names, for_screen, pyplot, several_axes, show

MAX_PATCHES = 5000
MARGIN = 2
"""The cells that a patch shows around the factor's two."""
FIRST, SECOND = "magenta", "white"


class LeafDisplay:
    """A leaf of a pairwise tree: its mean patch, its energies, and where it is active.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    patch : ndarray of shape (patch_height, patch_width, 3)
        The mean of the images around the factors that reach the leaf, from 0 to 1.
    cells : ndarray of shape (2, 2, 2)
        For the factor's first and second cell, the row and column in ``patch`` at which it
        starts, and those before which it stops.
    energies : ndarray of shape (n_classes, n_classes)
        By the label of the first cell and then of the second, less their mean. Low is favoured.
    image : ndarray of shape (height, width, 3)
        The first image on which the leaf is active.
    active : ndarray of shape (height, width), bool
        The pixels of ``image`` whose cell is the first of a factor that reaches the leaf.
    share : float
        The share of the factors of this type that reach the leaf.
    classes : ndarray of shape (n_classes,)
        The labels.

    Attributes
    ----------
    axes_, figure_ : ndarray of three matplotlib Axes, and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_dtf import DecisionTreeField
    >>> from sklearn_dtf.datasets import make_shapes
    >>> from sklearn_dtf.inspection import LeafDisplay
    >>> X, y = make_shapes(4, shape=(24, 24), random_state=0)
    >>> field = DecisionTreeField(8, offsets=[(0, 1)], random_state=0).fit(X, y)
    >>> LeafDisplay.from_estimator(field, X, leaf=1).energies.shape
    (4, 4)
    """

    def __init__(
        self,
        *,
        patch: Any,
        cells: Any,
        energies: Any,
        image: Any,
        active: Any,
        share: float,
        classes: Any,
    ) -> None:
        self.patch = patch
        self.cells = cells
        self.energies = energies
        self.image = image
        self.active = active
        self.share = share
        self.classes = classes

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, factor: int = 0, leaf: int = 0, **options: Any
    ) -> Self:
        """Plot a leaf of a fitted field.

        Parameters
        ----------
        estimator : DecisionTreeField
            Fitted on images, not on chains or volumes.
        X : list, array or lazy sequence of images
            The patch is a mean over about 5,000 places in them, at most.
        factor : int, default=0
            The factor type, as an index into ``offsets_``. It must be pairwise.
        leaf : int, default=0
            The leaf, by how often it is active on ``X``: 0 is the commonest.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : LeafDisplay
        """
        if not isinstance(estimator, DecisionTreeField):
            raise ValueError(
                f"Expected a DecisionTreeField, got a {type(estimator).__name__}. Of a pipeline, "
                "pass that step: model[0]."
            )
        labeller = estimator._labeller()
        types, step = labeller.field.factor_types, labeller.featurizer.channels.step
        pairwise = [index for index, kind in enumerate(types) if len(kind.scope) == 2]
        if estimator.spatial_ndim_ != 2 or not pairwise:
            raise ValueError("Leaves are drawn only for a field on images, with pairwise offsets_.")
        check_int("factor", factor, 0, len(types) - 1)
        if factor not in pairwise:
            raise ValueError(f"Factor type {factor} is not pairwise; choose one of {pairwise}.")
        images, normalize = estimator._images(X), labeller.featurizer.channels.normalize

        leaves = []
        for image in images:
            check_one_lattice(image, step)
            crop = image.read(whole(image.shape), normalize)
            leaves.append(labeller.problem(crop, None, SERIAL)[1].factors[factor].leaves[0])
        tables = types[factor].tables
        counts = np.sum(
            [np.bincount(nodes[nodes != ABSENT], None, len(tables)) for nodes in leaves], 0
        )
        if not counts.any():
            raise ValueError(f"No image of X has room for the offset {estimator.offsets_[factor]}.")
        check_int("leaf", leaf, 0, int(np.count_nonzero(counts)) - 1)
        node = np.argsort(-counts, kind="stable")[leaf]

        side, scope = step[1:], types[factor].scope[:, 1:]
        starts = (scope - scope.min(axis=0) + MARGIN) * side
        size = starts.max(axis=0) + (1 + MARGIN) * side
        every = -(-counts[node] // MAX_PATCHES)
        corners = [np.argwhere(nodes == node)[::every] * side - starts[0] for nodes in leaves]
        used = [index for index, places in enumerate(corners) if len(places)]
        shown = _picture(images, used[0])
        rows, columns = (np.arange(n) // s for n, s in zip(shown.shape, side, strict=False))
        return cls(
            patch=_mean_patch(((_picture(images, i), corners[i]) for i in used), size),
            cells=np.stack([starts, starts + side], axis=1),
            energies=tables[node] - tables[node].mean(),
            image=shown,
            active=(leaves[used[0]] == node)[np.ix_(rows, columns)],
            share=float(counts[node] / counts.sum()),
            classes=estimator.classes_,
        ).plot(**options)

    def plot(self, ax: Any = None, *, names: Any = None) -> Self:
        """Draw the three panels. The factor's first cell is magenta, and its second white.

        The image is faded wherever the leaf is not active.

        Parameters
        ----------
        ax : array-like of three matplotlib Axes, default=None
            By default those of a new figure.
        names : list or dict, default=None
            What to call each class.

        Returns
        -------
        display : LeafDisplay
        """
        names = class_names(self.classes, names)
        self.axes_ = patch, table, where = several_axes(ax, 3)
        self.figure_ = patch.figure

        show(patch, np.nan_to_num(self.patch, nan=1), "mean patch")
        for (start, stop), colour in reversed(list(zip(self.cells, (FIRST, SECOND), strict=True))):
            box = pyplot().Rectangle(start[::-1] - 0.5, *(stop - start)[::-1], fill=False)
            patch.add_patch(box).set(edgecolor=colour, linewidth=2)

        limit = np.abs(self.energies).max() or 1
        title = "energy (blue is favoured)"
        drawn = show(table, self.energies, title, cmap="RdBu_r", vmin=-limit, vmax=limit)
        table.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 4 else 0)
        table.set_yticks(range(len(names)), names)
        table.set(ylabel=f"label of the {FIRST} cell", xlabel=f"label of the {SECOND} cell")
        self.figure_.colorbar(drawn, ax=table, shrink=0.8)

        show(where, np.nan_to_num(self.image, nan=1), f"active at {self.share:.1%} of the cells")
        show(where, ~self.active[..., None] * np.array([1.0, 1.0, 1.0, 0.85]))
        return self


def _picture(images: Images, index: int) -> NDArray[np.float64]:
    image = images.with_beliefs(None)[index]
    crop = image.read(whole(image.shape))
    pixels = np.ma.array(crop.pixels[0], copy=True)
    if crop.valid is not None:
        pixels[~crop.valid[0]] = np.ma.masked
    return for_screen(pixels)


def _mean_patch(
    pictures: Iterable[tuple[NDArray[np.float64], NDArray[np.intp]]], size: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Average the patches of ``size`` at each picture's corners, over the pixels with data."""
    total, count = np.zeros((2, *size, 3))
    for picture, corners in pictures:
        padded = np.pad(picture, [(size[0],) * 2, (size[1],) * 2, (0, 0)], constant_values=np.nan)
        values, present = np.nan_to_num(padded), ~np.isnan(padded)
        for corner in corners + size:
            window = tuple(map(slice, corner, corner + size))
            total += values[window]
            count += present[window]
    return total / np.where(count > 0, count, np.nan)
