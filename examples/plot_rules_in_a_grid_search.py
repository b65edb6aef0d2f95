"""
Argmax, greedy or Konno, for a forest on a table?
=================================================

One grid search compares the decision rules, and tunes the forest's leaves along with them. Argmax
seldom predicts the rare classes, and least of all with large leaves. Greedy and Konno maximise the
same score by different searches, so they end close together.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf.model_selection import TunedIoUClassifierCV

X, y = make_classification(
    3000, 12, n_informative=8, n_classes=4, weights=[0.8, 0.1, 0.06, 0.04], random_state=0
)
forest = RandomForestClassifier(20, random_state=0)
model = TunedIoUClassifierCV(forest, IoUDecisionRule(working_set_size=64, random_state=0), cv=3)

methods, leaves = ["argmax", "greedy", "konno"], [2, 8, 32]
grid = {"estimator__min_samples_leaf": leaves, "rule__method": methods}
search = GridSearchCV(model, grid, scoring="jaccard_macro", cv=3).fit(X, y)
print(search.best_params_)

results = search.cv_results_
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
places = np.arange(len(leaves))
for shift, method in zip([-0.25, 0, 0.25], methods, strict=True):
    rows = results["param_rule__method"] == method
    means, spreads = results["mean_test_score"][rows], results["std_test_score"][rows]
    ax.bar(places + shift, means, 0.25, yerr=spreads, label=method)
ax.set_xticks(places, leaves)
ax.set(xlabel="fewest rows in a leaf", ylabel="mean IoU (macro Jaccard)")
ax.legend(loc="lower left")
plt.show()
