"""
How does the field compare with a random forest?
================================================

``PixelClassifier`` gives any scikit-learn classifier the field's kind of features and its
interface, so the two can be compared like for like. The forest labels each pixel alone. The field
also learns which labels lie side by side. The curves show whether each model is right as often as
it believes.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf import DecisionTreeField, PixelClassifier
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.inspection import ReliabilityDisplay
from sklearn_dtf.metrics import mean_iou_score

X_train, y_train = make_shapes(16, shape=(64, 64), noise=0.35, random_state=0)
X_test, y_test = make_shapes(16, shape=(64, 64), noise=0.35, random_state=1)

shared = {"max_samples": 10_000, "stride": 1, "random_state": 0}
models = {
    "forest": PixelClassifier(RandomForestClassifier(30, min_samples_leaf=3), **shared),
    "field": DecisionTreeField(n_estimators=100, **shared),
}

figure, axes = plt.subplot_mosaic(
    [[f"{name} {row}" for name in ("image", "truth", *models)] + ["curves"] for row in (0, 1)],
    width_ratios=[1, 1, 1, 1, 2],
    figsize=(13, 4.6),
    layout="constrained",
)
colours = np.uint8([(47, 62, 86), (61, 168, 107), (240, 210, 90), (240, 69, 106)])
panels = {"image": ("image", X_test), "truth": ("truth", colours[y_test])}
for name, model in models.items():
    marginals = model.fit(X_train, y_train).predict_proba(X_test)
    labels = marginals.argmax(axis=-1)
    panels[name] = (f"{name}: mean IoU {mean_iou_score(y_test, labels):.1%}", colours[labels])
    ReliabilityDisplay.from_predictions(y_test, marginals, ax=axes["curves"], name=name)

for name, (title, pictures) in panels.items():
    axes[f"{name} 0"].set_title(title)
    for row in (0, 1):
        axes[f"{name} {row}"].imshow(pictures[row], interpolation="nearest")
        axes[f"{name} {row}"].set_axis_off()
plt.show()
