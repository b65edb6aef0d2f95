"""
What did the trees learn?
=========================

On Snakes, the factor between a pixel and its right neighbour has a small tree, and each leaf has a
table of energies. These are its five commonest leaves. Where the left pixel is yellow, which points
right, the table favours a right label that is one higher. Where the right pixel is cyan, which
points left, it favours one that is one lower. Nobody told the field what the colours mean.
"""

import matplotlib.pyplot as plt

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf.datasets import make_snakes
from sklearn_dtf.inspection import LeafDisplay

X, y = make_snakes(200, random_state=0)
field = DecisionTreeField(
    n_estimators=4,
    features=ImageFeatures(reach=0, position=False),
    offsets=[(0, 1), (1, 0)],
    pairwise_depth=4,
    objective="pseudolikelihood",
    unary_sigma=0.1,
    pairwise_sigma=1.0,
    inference="bp",
    random_state=0,
).fit(X, y)

n_leaves = 5
figure, grid = plt.subplots(n_leaves, 3, figsize=(10, 2.5 * n_leaves), layout="constrained")
for leaf, axes in enumerate(grid):
    LeafDisplay.from_estimator(field, X[:60], factor=0, leaf=leaf, ax=axes)
plt.show()
