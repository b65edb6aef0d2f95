"""
What lies behind the grey box?
==============================

The field learns from drawings of bars, each with a part hidden. ``known=`` then holds the visible
pixels fixed, and the field fills in the rest. A bar that enters and leaves the box is joined up.
Where one ends inside it, nothing says how far it goes, and the probability fades.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf.neighborhoods import rings

SIDE = 32
hidden = np.zeros((SIDE, SIDE), bool)
hidden[10:22, 10:22] = True


def make_drawings(n, rng):
    ink = np.zeros((n, SIDE, SIDE), bool)
    for drawing in ink:
        for view in (drawing, drawing.T):
            for row in rng.choice(np.arange(2, SIDE - 4, 5), 2, replace=False) + rng.integers(3):
                view[row : row + 2, rng.integers(8) : rng.integers(12, SIDE + 8)] = True
    return np.where(hidden, 0.5, ink), ink


rng = np.random.default_rng(0)
X_train, y_train = make_drawings(120, rng)
X_test, y_test = make_drawings(6, rng)

field = DecisionTreeField(
    n_estimators=100,
    features=ImageFeatures(reach=12, position=False),
    offsets=[*rings(1), *rings([2, 4], diagonal=False)],
    random_state=0,
)
# Only the hidden pixels are worth learning from.
field.fit(X_train, y_train, sample_weight=[hidden] * len(X_train))

known = [np.ma.array(ink, mask=hidden) for ink in y_test]
rows = {
    "image": X_test,
    "truth": y_test,
    "probability of ink": field.predict_proba(X_test, known=known)[..., 1],
    "filled in": field.predict(X_test, known=known),
}

figure, grid = plt.subplots(4, len(X_test), figsize=(10, 6.8), layout="constrained")
for axes, (name, pictures) in zip(grid, rows.items(), strict=True):
    axes[0].set_ylabel(name)
    for ax, picture in zip(axes, pictures, strict=True):
        ax.imshow(picture, cmap="gray_r", vmin=0, vmax=1)
        ax.add_patch(plt.Rectangle((9.5, 9.5), 12, 12, fill=False, color="tab:red"))
        ax.set(xticks=[], yticks=[])
plt.show()
