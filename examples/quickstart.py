"""Paint strokes on two images, label three new ones, and save the result as ``quickstart.png``.

The images are generated, and a program paints the strokes. The paler spots are look-alikes that
count as ground.
"""

from importlib.util import find_spec

import numpy as np
from scipy import ndimage

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.inspection import LabelDisplay
from sklearn_dtf.metrics import pixel_accuracy_score

NAMES = ["ground", "disc", "box", "spot"]
UNPAINTED = 255


def paint(truth, rng):
    """Return short strokes inside each class: eight on the ground, and four on each other."""
    strokes = np.full_like(truth, UNPAINTED)
    for label in np.unique(truth):
        inside = ndimage.binary_erosion(truth == label)
        for row, column in rng.choice(np.argwhere(inside), 4 if label else 8):
            stroke = np.s_[row : row + 3, max(column - 14, 0) : column + 14]
            strokes[stroke][inside[stroke]] = label
    return strokes


def draw(images, strokes, labels):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    above, below = figure.subplots(2, len(images))
    for top, bottom, image, shown in zip(above, below, images, [*strokes, *labels], strict=True):
        is_new = UNPAINTED not in shown
        top.imshow(image)
        top.set(title="a new image" if is_new else "a painted image", xticks=[], yticks=[])
        grey = image.mean(axis=2)
        display = LabelDisplay(grey, shown, classes=range(len(NAMES)), ignore_label=UNPAINTED)
        display.plot(bottom, names=NAMES, alpha=1, legend=bottom is below[-1])
        bottom.set_title("its labels" if is_new else "its strokes")
    figure.savefig("quickstart.png")
    print("Saved quickstart.png")


images, truths = make_shapes(5, shape=(160, 160), noise=0.1, random_state=0)
truths = np.uint8([0, 2, 1, 3])[truths]  # The classes are then drawn in their own colours.
rng = np.random.default_rng(0)
strokes = [paint(truth, rng) for truth in truths[:2]]

field = DecisionTreeField(ignore_label=UNPAINTED, random_state=0).fit(images[:2], strokes)
labels = field.predict(images[2:])

print(f"Strokes cover {np.mean(np.not_equal(strokes, UNPAINTED)):.1%} of two images.")
print(f"In three new ones, {pixel_accuracy_score(truths[2:], labels):.1%} of the pixels are right.")
if find_spec("matplotlib"):
    draw(images, strokes, labels)
else:
    print('For the picture, run this again after: pip install ".[plot]"')
