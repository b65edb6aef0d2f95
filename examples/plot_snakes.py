"""
Can the field learn a rule that spans the whole image?
======================================================

Each pixel of a snake has the colour of the direction in which the next one lies, and its label is
its place along the snake. What lies around a pixel in the middle does not tell its place. The field
learns "my neighbour's label is mine plus one, if my colour points to it", and inference carries the
count from the ends.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf.datasets import make_snakes
from sklearn_dtf.metrics import pixel_accuracy_score

X_train, y_train = make_snakes(200, random_state=0)
X_test, y_test = make_snakes(50, random_state=1)

field = DecisionTreeField(
    n_estimators=4,
    features=ImageFeatures(reach=1, position=False),
    offsets=[(0, 1), (1, 0)],
    objective="pseudolikelihood",
    unary_sigma=0.1,
    pairwise_sigma=5.0,
    inference="bp",
    random_state=0,
)
models = {"unary trees alone": clone(field).set_params(offsets=[], stride=1), "field": field}

rows = {"image": X_test, "truth": y_test}
for name, model in models.items():
    labels = model.fit(X_train, y_train).predict(X_test)
    accuracy = pixel_accuracy_score(y_test, labels, ignore_label=0)
    rows[f"{name}\n{accuracy:.0%} of snake pixels"] = labels

figure, grid = plt.subplots(4, 4, figsize=(8, 7.5), layout="constrained")
for axes, (name, pictures) in zip(grid, rows.items(), strict=True):
    axes[0].set_ylabel(name)
    for ax, picture, truth in zip(axes, pictures, y_test, strict=False):
        ax.imshow(picture, cmap="Blues", vmin=0, vmax=20)
        ax.set(xticks=[], yticks=[])
        for row, column in np.argwhere(picture) if picture.ndim == 2 else []:
            label = picture[row, column]
            colour = "black" if label == truth[row, column] else "red"
            ax.text(column, row, label, ha="center", va="center", color=colour, size=8)
figure.suptitle("Wrong labels are red")
plt.show()
