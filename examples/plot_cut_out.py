"""
Find more like this, or cut this out?
=====================================

One fit on the same strokes serves both jobs. At ``spread=0`` appearance decides, and strokes on two
coins find the others. At 1, a stroke claims what is joined to it, and the unpainted coins go
to the ground around them. The photograph is from the Brooklyn Museum, with no known copyright
restrictions, and ships with scikit-image.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.inspection import LabelDisplay

image = data.coins()
strokes = np.zeros(image.shape, np.uint8)
strokes[88:92, 10:370] = strokes[157:160, 10:310] = strokes[225:228, 10:370] = 1
strokes[8:12, 10:370] = strokes[10:295, 76:79] = 1
strokes[50:54, 196:235] = strokes[33:70, 213:217] = 2
strokes[184:188, 320:375] = strokes[160:213, 345:349] = 2

field = DecisionTreeField(ignore_label=0, random_state=0).fit([image], [strokes])

figure, (first, *others) = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
LabelDisplay(image, strokes, ignore_label=0).plot(first, alpha=1, legend=False)
first.set_title("strokes")
for spread, ax in enumerate(others):
    labels = field.set_params(spread=spread).predict([image], known=[strokes])[0]
    LabelDisplay(image, labels).plot(ax, legend=False)
    ax.set_title(f"spread={spread}")
plt.show()
