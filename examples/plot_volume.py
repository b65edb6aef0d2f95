"""
Is a volume better labelled whole than slice by slice?
======================================================

With ``spatial_ndim=3``, boxes and neighbours extend across slices. In a noisy volume that gives
each voxel more evidence. Both models learn from the same voxels; the lower row cuts across the
slices, and shows where those labelled one by one disagree. The whole volume's labels are smoother,
and more of them are right.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.metrics import mean_iou_score, pixel_accuracy_score
from sklearn_dtf.neighborhoods import rings

X_train, y_train = make_shapes(4, shape=(24, 32, 32), noise=0.35, random_state=0)
X_test, y_test = make_shapes(8, shape=(24, 32, 32), noise=0.35, random_state=1)


def make_field(spatial_ndim):
    return DecisionTreeField(
        n_estimators=60,
        max_samples=8000,
        features=ImageFeatures(reach=6, position=False),
        offsets=rings([1, 3], diagonal=False, spatial_ndim=spatial_ndim),
        pairwise_sigma=0.05,
        spatial_ndim=spatial_ndim,
        random_state=0,
    )


slices = make_field(2).fit(np.vstack(X_train), np.vstack(y_train))
whole = make_field(3).fit(X_train, y_train)
predictions = {
    "slice by slice": slices.predict(np.vstack(X_test)).reshape(y_test.shape),
    "whole": whole.predict(X_test),
}

colours = np.uint8([(47, 62, 86), (61, 168, 107), (240, 210, 90), (240, 69, 106)])
columns = {"volume": X_test[0], "truth": colours[y_test[0]]}
for name, labels in predictions.items():
    accuracy, iou = pixel_accuracy_score(y_test, labels), mean_iou_score(y_test, labels)
    columns[f"{name}\naccuracy {accuracy:.1%}, mean IoU {iou:.1%}"] = colours[labels[0]]

figure, grid = plt.subplots(2, 4, figsize=(13, 6.2), height_ratios=[4, 3], layout="constrained")
for (top, bottom), (title, volume) in zip(grid.T, columns.items(), strict=True):
    top.imshow(volume[12])
    bottom.imshow(volume[:, 16])
    top.set(title=title, xticks=[], yticks=[])
    bottom.set(xticks=[], yticks=[])
grid[0, 0].set_ylabel("a slice")
grid[1, 0].set_ylabel("across the slices")
plt.show()
