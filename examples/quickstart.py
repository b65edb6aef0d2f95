"""Label a photograph from nine strokes, and save the result as ``quickstart.png``.

The photograph ships with scikit-learn. It is by danielbuechele, under CC BY 2.0:
https://www.flickr.com/photos/danielbuechele/6061409035
"""

from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_sample_image

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.inspection import LabelDisplay


def label(image, strokes):
    field = DecisionTreeField(ignore_label=0, spread=1, random_state=0)
    labels = field.fit([image], [strokes]).predict([image], known=[strokes])[0]
    print(f"Labelled {labels.size:,} pixels from strokes on {np.mean(strokes > 0):.1%} of them.")
    return labels


def photograph():
    from matplotlib.figure import Figure

    image = load_sample_image("china.jpg")
    strokes = np.zeros(image.shape[:2], np.uint8)  # 0 is unpainted
    strokes[20:190, 60:65] = strokes[20:300, 380:385] = strokes[280:285, 25:60] = 1
    strokes[35:340, 203:208] = strokes[112:117, 110:305] = strokes[370:375, 225:300] = 2
    strokes[160:400, 605:610] = strokes[390:395, 30:180] = strokes[215:220, 5:45] = 3
    labels = label(image, strokes)

    figure = Figure(figsize=(11, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    LabelDisplay(image, strokes, ignore_label=0).plot(left, alpha=1, legend=False)
    LabelDisplay(image, labels).plot(right, names=["sky and lake", "pavilion", "trees"])
    left.set_title("strokes")
    right.set_title("labels")
    figure.savefig("quickstart.png")
    print("Saved quickstart.png")


def generated_scene():
    """Reading and drawing the photograph take the extra ``plot``; this needs no extra."""
    (image,), (truth,) = make_shapes(1, random_state=0)
    strokes = np.zeros_like(truth)
    strokes[::8] = truth[::8] + 1
    print(f"{np.mean(label(image, strokes) == truth + 1):.1%} of this generated scene is right.")
    print('For a photograph and its picture, run this again after: pip install ".[plot]"')


if find_spec("matplotlib"):
    photograph()
else:
    generated_scene()
