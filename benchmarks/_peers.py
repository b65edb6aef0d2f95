"""What people use today: scikit-image's features with a forest, a dense CRF, a linear model."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from _datasets import VOID
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PIL import Image
from skimage.feature import multiscale_basic_features
from skimage.transform import resize
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from sklearn_dtf._features.extracted import CoarseMap
from sklearn_dtf.metrics import mean_iou_score

N_JOBS = 1
TRAINING_PIXELS = 200_000
"""As many as the field samples by default."""
CRF_SETTINGS = [(1, 0, 1), (3, 0, 1), (1, 1, 15), *product([3], [2, 6], [15, 60]), (3, 10, 80)]
"""The weights of the smoothness and the appearance kernel, and the reach of the latter."""


def labelled_pixels(labels: Any, ignore: Any, count: int, seed: int) -> tuple[Any, ...]:
    """Return the index of at most ``count`` random labelled pixels."""
    pixels = np.argwhere(~np.ma.getmaskarray(labels) & (np.ma.getdata(labels) != ignore))
    return tuple(pixels[np.random.default_rng(seed).permutation(len(pixels))[:count]].T)


def basic_features(image: NDArray[Any], spatial_ndim: int = 2) -> NDArray[np.float32]:
    axis = -1 if image.ndim > spatial_ndim else None
    return multiscale_basic_features(image, channel_axis=axis, workers=N_JOBS).astype(np.float32)


class Peer:
    """A classifier on some pixels' features."""

    def __init__(self, ignore: Any = None) -> None:
        self.ignore = ignore

    def sample(self, X: Sequence[Any], y: Sequence[Any]) -> list[tuple[Any, Any]]:
        """Return the features and labels of some pixels of each image, in random order."""

        def of_image(index: int) -> tuple[NDArray[Any], NDArray[Any]]:
            labels = y[index]
            pixels = labelled_pixels(labels, self.ignore, -(-TRAINING_PIXELS // len(X)), index)
            return self.features_at(X[index], pixels), np.ma.getdata(labels)[pixels]

        return Parallel(N_JOBS, prefer="threads")(delayed(of_image)(i) for i in range(len(X)))

    def fit_sample(self, parts: Sequence[tuple[Any, Any]], **settings: Any) -> "Peer":
        self.model = self.classifier().set_params(**settings)
        self.classes_ = self.model.fit(*map(np.concatenate, zip(*parts, strict=True))).classes_
        return self

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> "Peer":
        return self.fit_sample(self.sample(X, y))

    def predict_proba(self, X: Sequence[Any]) -> list[NDArray[np.float32]]:
        return Parallel(N_JOBS, prefer="threads")(delayed(self.marginals)(image) for image in X)


class ScikitImageForest(Peer):
    """A forest on scikit-image's filters, at scales from 0.5 to 16 pixels.

    With a ``step``, it works on 8-bit images reduced by that factor, and enlarges its marginals.
    """

    def __init__(
        self, ignore: Any = None, spatial_ndim: int = 2, seed: int = 0, step: int = 1
    ) -> None:
        super().__init__(ignore)
        self.spatial_ndim, self.seed, self.step = spatial_ndim, seed, step

    def classifier(self) -> Any:
        return RandomForestClassifier(50, n_jobs=N_JOBS, random_state=self.seed)

    def features(self, image: NDArray[Any]) -> NDArray[np.float32]:
        if self.step > 1:
            image = np.asarray(Image.fromarray(image).reduce(self.step))
        return basic_features(image, self.spatial_ndim)

    def features_at(self, image: NDArray[Any], pixels: Any) -> NDArray[np.float32]:
        return self.features(image)[tuple(along // self.step for along in pixels)]

    def marginals(self, image: NDArray[Any]) -> NDArray[np.float32]:
        features = self.features(image)
        rows = self.model.predict_proba(features.reshape(-1, features.shape[-1]))
        marginals = rows.astype(np.float32).reshape(*features.shape[:-1], -1)
        if self.step == 1:
            return marginals
        size = image.shape[1::-1]
        box = (0, 0, *np.divide(size, self.step))
        planes = map(Image.fromarray, np.moveaxis(marginals, -1, 0))
        return np.dstack([plane.resize(size, Image.Resampling.BILINEAR, box) for plane in planes])


class LinearOnNetwork(Peer):
    """A logistic regression on a network's features, interpolated to the pixels."""

    def __init__(self, extractor: Any, ignore: Any = None) -> None:
        super().__init__(ignore)
        self.extractor = extractor

    def classifier(self) -> Any:
        return LogisticRegression(C=1e-3, max_iter=300)

    def features_at(self, image: NDArray[Any], pixels: Any) -> NDArray[np.float32]:
        grid = self.extractor(image)[None]
        coarse = CoarseMap(grid, np.divide(grid.shape[:3], (1, *image.shape[:2])), np.zeros(3))
        return coarse.at_cells(np.column_stack([0 * pixels[0], *pixels]))

    def marginals(self, image: NDArray[Any]) -> NDArray[np.float32]:
        logits = np.float32(self.extractor(image) @ self.model.coef_.T + self.model.intercept_)
        odds = np.exp(resize(logits - logits.max(-1, keepdims=True), image.shape[:2], mode="edge"))
        return odds / odds.sum(axis=-1, keepdims=True)


def dense_crf(image: NDArray[Any], marginals: NDArray[Any], setting: Any) -> NDArray[np.float32]:
    """Return the marginals after five iterations of pydensecrf2."""
    from pydensecrf.densecrf import DenseCRF2D

    height, width, n_classes = marginals.shape
    smoothness, appearance, reach = setting
    crf = DenseCRF2D(width, height, n_classes)
    unary = -np.log(np.maximum(marginals, 1e-4)).reshape(-1, n_classes).T
    crf.setUnaryEnergy(np.ascontiguousarray(unary, np.float32))
    crf.addPairwiseGaussian(sxy=3 if appearance else 1, compat=smoothness)
    if appearance:
        colour = np.array(image if image.ndim == 3 else np.dstack([image] * 3), order="C")
        crf.addPairwiseBilateral(sxy=reach, srgb=10, rgbim=colour, compat=appearance)
    return np.ascontiguousarray(np.array(crf.inference(5)).T).reshape(marginals.shape)


def tune_crf(X: Sequence[Any], marginals: Sequence[Any], y: Sequence[Any]) -> Any:
    """Return the setting with the best mean IoU, on held-out marginals of classes 0, 1, ..."""

    def score(setting: Any) -> float:
        labels = [dense_crf(*pair, setting).argmax(-1) for pair in zip(X, marginals, strict=True)]
        return mean_iou_score(list(y), labels, ignore_label=VOID)

    return max(CRF_SETTINGS, key=score)
