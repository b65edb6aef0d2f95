"""
Can the field improve another model's probabilities?
====================================================

A network often sees an image at a coarse scale, so its outlines are soft. Here a logistic
regression on blurred colours stands in for one. With ``init="precomputed"`` the field takes its
probabilities as further channels, and learns from labelled images how far to trust them.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.metrics import mean_iou_score

X, y = make_shapes(32, shape=(64, 64), random_state=0)
# The field must learn from probabilities like those of new images, so each model has its own.
first, second, test = slice(0, 8), slice(8, 20), slice(20, None)

blurred = gaussian_filter(X / 32, (0, 3, 3, 0)).reshape(len(X), -1, 3)
coarse = LogisticRegression(max_iter=300).fit(np.vstack(blurred[first]), y[first].ravel())
given = coarse.predict_proba(np.vstack(blurred)).reshape(*y.shape, -1)

stacked = np.concatenate([X, given], axis=-1)
field = DecisionTreeField(n_estimators=60, max_samples=15_000, init="precomputed", random_state=0)
refined = field.fit(stacked[second], y[second]).predict_proba(stacked[test])

# A pixel's colour is the mean of the classes' colours, weighted by their probabilities.
colours = np.array([(47, 62, 86), (61, 168, 107), (240, 210, 90), (240, 69, 106)]) / 255
columns = {"image": X[test], "truth": colours[y[test]]}
for name, p in {"given": given[test], "refined": refined}.items():
    columns[f"{name}: mean IoU {mean_iou_score(y[test], p.argmax(axis=-1)):.1%}"] = p @ colours

figure, grid = plt.subplots(2, 4, figsize=(10, 5.3), layout="constrained")
for axes, (title, pictures) in zip(grid.T, columns.items(), strict=True):
    axes[0].set_title(title)
    for ax, picture in zip(axes, pictures, strict=False):
        ax.imshow(picture, interpolation="nearest")
        ax.set_axis_off()
plt.show()
