"""The suite's peers: a threshold, a forest on filters like ilastik's, and Convpaint, rebuilt.

Convpaint itself is not run. Its settings are those of its source of June 2026.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import permutations, product
from typing import Any

import numpy as np
from _painter import VOID
from scipy import ndimage
from skimage.filters import threshold_li, threshold_otsu, threshold_triangle
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

SIGMAS = (0.7, 1.0, 1.6, 3.5, 5.0, 10.0)
VGG, VGG_SCALES = "timm/vgg16.tv_in1k", (1, 2, 4)
DINOV2, PATCH = "facebook/dinov2-with-registers-small", 14
IMAGENET = np.float32([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])


class Peer:
    """A classifier on some labelled pixels' features, which are computed once for each image.

    An entry of the features covers ``side`` pixels each way.
    """

    def __init__(
        self,
        features: Callable[[Any], Any],
        classifier: Callable[[int], Any],
        max_pixels: int,
        side: int = 1,
    ) -> None:
        self.compute, self.classifier = features, classifier
        self.max_pixels, self.side, self.kept = max_pixels, side, dict[int, Any]()

    def features(self, image: Any) -> Any:
        if id(image) not in self.kept:
            self.kept[id(image)] = self.compute(image)
        return self.kept[id(image)]

    def __call__(self, X: Sequence[Any], y: Sequence[Any], seed: int) -> Any:
        rng, rows, labels = np.random.default_rng(seed), [], []
        for image, own in zip(X, y, strict=True):
            pixels = rng.permutation(np.argwhere(own != VOID))[: self.max_pixels // len(X)].T
            rows.append(self.features(image)[tuple(pixels // self.side)])
            labels.append(own[tuple(pixels)])
        model = self.classifier(seed).fit(np.concatenate(rows), np.concatenate(labels))

        def predict(image: Any) -> Any:
            grid = self.features(image)
            found = model.predict(grid.reshape(-1, grid.shape[2])).reshape(grid.shape[:2])
            return _enlarged(found, self.side, image.shape)

        return lambda images: list(map(predict, images))


def threshold(X: Sequence[Any], y: Sequence[Any], seed: int) -> Any:
    """A threshold of each smoothed image, for two classes.

    The labels choose among Otsu's, Li's and the triangle method, and say which class is bright.
    """

    def predict(method: Any, dark_first: Any, images: Sequence[Any]) -> list[Any]:
        greys = (ndimage.gaussian_filter(np.atleast_3d(image).mean(axis=2), 1) for image in images)
        return [np.where(grey > method(grey), dark_first[1], dark_first[0]) for grey in greys]

    labels = np.concatenate(y, axis=None)
    painted = labels != VOID

    def accuracy(option: Any) -> float:
        found = np.concatenate(option(X), axis=None)
        return balanced_accuracy_score(labels[painted], found[painted])

    methods = threshold_otsu, threshold_li, threshold_triangle
    options = product(methods, permutations(np.unique(labels[painted])))
    return max((partial(predict, *option) for option in options), key=accuracy)


def ilastik_filters(image: Any) -> Any:
    """Each channel's smoothing, Laplacian, gradient, difference of Gaussians, and the eigenvalues
    of its structure tensor and its Hessian."""
    planes = []
    for channel in np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0):
        planes.append(ndimage.gaussian_filter(channel, 0.3))
        for sigma in SIGMAS:
            orders = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
            smooth, r, c, *hessian = (ndimage.gaussian_filter(channel, sigma, o) for o in orders)
            tensor = [ndimage.gaussian_filter(own, sigma / 2) for own in (r * r, r * c, c * c)]
            planes += [smooth, hessian[0] + hessian[2], np.hypot(r, c)]
            planes += [smooth - ndimage.gaussian_filter(channel, 0.66 * sigma)]
            for rr, rc, cc in (tensor, hessian):
                planes += [(rr + cc) / 2 + s * np.hypot((rr - cc) / 2, rc) for s in (1, -1)]
    return np.dstack(planes)


def vgg_features(image: Any) -> Any:
    import torch

    colours, parts = _standardized(image), []
    for scale in VGG_SCALES:
        reduced = torch.nn.functional.avg_pool2d(colours, scale, ceil_mode=True)
        padded = torch.nn.functional.pad(reduced, (1,) * 4, "reflect")
        features = torch.nn.functional.conv2d(padded, *_first_convolution())
        parts.append(_enlarged(features[0].permute(1, 2, 0).numpy(), scale, image.shape))
    return np.dstack(parts)


def dinov2_features(image: Any) -> Any:
    import torch

    below, right = (-n % PATCH for n in image.shape[:2])
    colours = torch.nn.functional.pad(_standardized(image), (0, right, 0, below), "reflect")
    shape = [n // PATCH for n in colours.shape[2:]]
    with torch.inference_mode():
        tokens = _dinov2()(colours).last_hidden_state[0, -shape[0] * shape[1] :]
    return tokens.numpy().reshape(*shape, -1)


def _standardized(image: Any) -> Any:
    import torch

    values = image.astype(np.float32)
    if image.ndim == 3:
        values = (values / 255 - IMAGENET[0]) / IMAGENET[1]
    else:
        values = np.dstack([(values - values.mean()) / values.std()] * 3)
    return torch.from_numpy(values).permute(2, 0, 1)[None]


def _enlarged(grid: Any, side: int, shape: Sequence[int]) -> Any:
    return grid.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


@cache
def _first_convolution() -> list[Any]:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(VGG, "model.safetensors"), "pt") as weights:
        return [weights.get_tensor(f"features.0.{name}") for name in ("weight", "bias")]


@cache
def _dinov2() -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(DINOV2).eval()


def _forest(seed: int) -> Any:
    return RandomForestClassifier(100, random_state=seed)


def _catboost(seed: int) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(100, 0.1, 5, random_seed=seed, **quiet)


PEERS: dict[str, Callable[[], Any]] = {
    "threshold": lambda: threshold,
    "forest": lambda: Peer(ilastik_filters, _forest, 20_000),
    "vgg": lambda: Peer(vgg_features, _catboost, 9000),
    "dinov2": lambda: Peer(dinov2_features, _catboost, 9000, PATCH),
}
