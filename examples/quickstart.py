"""Learn to label generated scenes, and compare the IoU rule with the argmax."""

from importlib.util import find_spec

from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.metrics import mean_iou_score, pixel_accuracy_score

# The rule gains where a model is unsure of a rare class: here small spots, in heavy noise.
X_train, y_train = make_shapes(30, shape=(64, 64), noise=0.3, random_state=0)
X_test, y_test = make_shapes(60, shape=(64, 64), noise=0.3, random_state=1)

print(f"Training on {len(X_train)} generated images...", flush=True)
# The defaults use more trees and samples, and take several times as long.
field = DecisionTreeField(n_estimators=100, max_samples=20_000, n_jobs=-1, random_state=0)
rule = IoUDecisionRule(random_state=0)
model = make_pipeline(field, rule).fit(X_train, y_train)

predictions = {"argmax": field.predict(X_test), "IoU rule": model.predict(X_test)}

print(f"{'':10}{'accuracy':>10}{'mean IoU':>10}{'IoU of the rare spots':>23}")
for name, labels in predictions.items():
    accuracy = pixel_accuracy_score(y_test, labels)
    mean_iou = mean_iou_score(y_test, labels)
    spot_iou = mean_iou_score(y_test, labels, labels=[3])
    print(f"{name:10}{accuracy:10.1%}{mean_iou:10.1%}{spot_iou:23.1%}")

if find_spec("matplotlib") is None:
    print('For a picture, install matplotlib and run this again: pip install ".[plot]"')
else:
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure

    colours = ListedColormap(["#2f3e56", "#3da86b", "#f0d25a", "#f0456a"])
    columns = {"image": X_test, "truth": y_test, **predictions}
    figure = Figure(figsize=(8, 6.3), layout="constrained")
    for axes, (title, pictures) in zip(figure.subplots(3, 4).T, columns.items(), strict=True):
        axes[0].set_title(title)
        for ax, picture in zip(axes, pictures, strict=False):
            ax.imshow(picture, cmap=colours, vmin=0, vmax=3, interpolation="nearest")
            ax.set_axis_off()
    figure.savefig("quickstart.png")
    print("Saved quickstart.png")
