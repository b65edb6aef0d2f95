"""
Which decision rule gives the best IoU?
=======================================

A forest's marginals are computed once, each image by a model that has not seen it. Five rules are
then cross-validated on them. The three solvers reach about the same labels, and gain most on the
rare class; inverse weighting overshoots.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, cross_val_score

from sklearn_dtf import IoUDecisionRule, PixelClassifier
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.model_selection import cross_val_marginals

X, y = make_shapes(24, shape=(64, 64), noise=0.3, random_state=0)
forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0)
model = PixelClassifier(forest, max_samples=10_000, random_state=0)
marginals = cross_val_marginals(model, X, y, cv=KFold(3))

methods = ["argmax", "inverse_weighted", "greedy", "konno", "frank_wolfe"]
rules = [IoUDecisionRule(method, working_set_size=32, random_state=0) for method in methods]
scores = np.array([cross_val_score(rule, marginals, y, cv=KFold(3)) for rule in rules])

panels = {"truth": y[0]}
for method, rule, folds in zip(methods, rules, scores, strict=True):
    title = f"{method}\nmean IoU {folds.mean():.1%} ± {folds.std():.1%}"
    panels[title] = rule.fit_transform(marginals)[0]
    print(title.replace("\n", ": "))

figure, axes = plt.subplots(2, 3, figsize=(8, 6), layout="constrained")
for ax, (title, labels) in zip(axes.flat, panels.items(), strict=True):
    ax.imshow(labels, vmin=0, vmax=3, interpolation="nearest")
    ax.set_title(title)
    ax.set_axis_off()
plt.show()
