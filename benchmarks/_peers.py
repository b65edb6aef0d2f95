"""What people use today: scikit-image's features with a forest, a dense CRF, a linear model."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from skimage.feature import multiscale_basic_features
from skimage.transform import resize
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from sklearn_dtf._features.extracted import at_cells
from sklearn_dtf.metrics import mean_iou_score

N_JOBS = 2
TRAINING_PIXELS = 100_000
CRF_SETTINGS = [(3, 0, 1), *product([3], [2, 6], [15, 60])]
"""The weights of the smoothness and the appearance kernel, and the reach of the latter."""


def labelled_pixels(labels: Any, ignore: Any, count: int, seed: int) -> tuple[Any, ...]:
    """Return the index of at most ``count`` random labelled pixels."""
    pixels = np.argwhere(~np.ma.getmaskarray(labels) & (np.ma.getdata(labels) != ignore))
    return tuple(pixels[np.random.default_rng(seed).permutation(len(pixels))[:count]].T)


def basic_features(image: NDArray[Any]) -> NDArray[np.float32]:
    axis = -1 if image.ndim == 3 else None
    return multiscale_basic_features(image, channel_axis=axis).astype(np.float32)


class Peer:
    """A classifier on some pixels' features."""

    def __init__(self, ignore: Any = None) -> None:
        self.ignore = ignore

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> "Peer":
        def sample(index: int) -> tuple[NDArray[Any], NDArray[Any]]:
            labels = y[index]
            pixels = labelled_pixels(labels, self.ignore, TRAINING_PIXELS // len(X), index)
            return self.features_at(X[index], pixels), np.ma.getdata(labels)[pixels]

        parts = Parallel(N_JOBS, prefer="threads")(delayed(sample)(i) for i in range(len(X)))
        self.model = self.classifier().fit(*map(np.concatenate, zip(*parts, strict=True)))
        self.classes_ = self.model.classes_
        return self

    def predict_proba(self, X: Sequence[Any]) -> list[NDArray[np.float32]]:
        return Parallel(N_JOBS, prefer="threads")(delayed(self.marginals)(image) for image in X)


class ScikitImageForest(Peer):
    def classifier(self) -> Any:
        return RandomForestClassifier(50, n_jobs=N_JOBS, random_state=0)

    def features_at(self, image: NDArray[Any], pixels: Any) -> NDArray[np.float32]:
        return basic_features(image)[pixels]

    def marginals(self, image: NDArray[Any]) -> NDArray[np.float32]:
        features = basic_features(image)
        rows = self.model.predict_proba(features.reshape(-1, features.shape[-1]))
        return rows.astype(np.float32).reshape(*image.shape[:2], -1)


class LinearOnNetwork(Peer):
    """A logistic regression on a network's features, interpolated to the pixels."""

    def __init__(self, extractor: Any, ignore: Any = None) -> None:
        super().__init__(ignore)
        self.extractor = extractor

    def classifier(self) -> Any:
        return LogisticRegression(C=1e-3, max_iter=300)

    def features_at(self, image: NDArray[Any], pixels: Any) -> NDArray[np.float32]:
        cells = (0 * pixels[0], *pixels)
        return at_cells(self.extractor(image)[None], (1, *image.shape[:2]), np.ones(3), cells)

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


def tune_crf(peer: Peer, X: Sequence[Any], y: Sequence[Any]) -> Any:
    """Return the setting with the best mean IoU on training images that ``peer`` has not seen."""
    pairs = list(zip(X, peer.predict_proba(X), strict=True))

    def score(setting: Any) -> float:
        labels = [peer.classes_[dense_crf(*pair, setting).argmax(axis=-1)] for pair in pairs]
        return mean_iou_score(list(y), labels, ignore_label=peer.ignore)

    return max(CRF_SETTINGS, key=score)


def split_for_tuning(X: Sequence[Any], y: Sequence[Any], n_tuning: int) -> tuple[Any, ...]:
    """Set a few training images aside; return the others' images and labels, then theirs."""
    aside = set(np.linspace(0, len(X) - 1, n_tuning + 2).astype(int)[1:-1].tolist())
    parts = ([i for i in range(len(X)) if i not in aside], sorted(aside))
    return tuple([sequence[i] for i in part] for part in parts for sequence in (X, y))
