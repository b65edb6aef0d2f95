"""
How far do a few strokes go on a photograph?
============================================

The strokes cover less than a tenth of the pixels, and the field labels the rest. It is unsure along
the outlines and at the edges of its mistakes, which is where to paint next. The photograph is by
Rachel Michetti (CC0), and ships with scikit-image.
"""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import maximum_filter
from skimage import data, draw

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.inspection import LabelDisplay

image = data.coffee()
# Each stroke is a line through (x, y) points.
STROKES = {
    "table": [
        [(20, 150), (50, 260), (30, 330), (110, 380)],
        [(400, 20), (560, 40), (500, 130)],
        [(570, 170), (510, 280), (560, 370), (420, 385)],
        [(20, 60), (60, 20), (130, 50), (190, 15)],
        [(85, 300), (130, 352), (190, 388)],
    ],
    "red china": [
        [(150, 110), (100, 200), (130, 290), (230, 360), (330, 365)],
        [(425, 140), (460, 220), (420, 310)],
        [(165, 200), (185, 300), (300, 310)],
        [(215, 280), (235, 215), (300, 240), (360, 215)],
    ],
    "white china": [
        [(186, 110), (215, 65), (290, 45), (360, 70), (392, 125)],
        [(195, 150), (235, 188), (300, 200), (365, 181)],
        [(240, 80), (310, 78)],
    ],
    "coffee": [[(225, 145), (260, 110), (320, 112)], [(255, 170), (300, 150), (350, 160)]],
    "spoon": [[(340, 290), (365, 255), (392, 280), (365, 312)], [(410, 78), (413, 98)]],
}

names = dict(enumerate(STROKES, start=1))
strokes = np.zeros(image.shape[:2], np.uint8)
for label, name in names.items():
    for line in STROKES[name]:
        for (x0, y0), (x1, y1) in pairwise(line):
            strokes[draw.line(y0, x0, y1, x1)] = label
strokes = maximum_filter(strokes, 5)

field = DecisionTreeField(ignore_label=0, random_state=0).fit([image], [strokes])
marginals = field.predict_proba([image])[0]
labels = field.classes_[marginals.argmax(axis=-1)]

figure, axes = plt.subplots(1, 3, figsize=(13, 3), layout="constrained")
LabelDisplay(image, strokes, ignore_label=0).plot(axes[0], alpha=1, legend=False)
LabelDisplay(image, labels).plot(axes[1], names=names, alpha=0.8)
uncertainty = axes[2].imshow(1 - marginals.max(axis=-1), cmap="magma", vmin=0)
figure.colorbar(uncertainty, shrink=0.8)
axes[0].set_title(f"strokes, on {np.mean(strokes > 0):.0%} of the pixels")
axes[1].set_title("labels")
axes[2].set(title="uncertainty", xticks=[], yticks=[])
plt.show()
