import numpy as np
import pytest
from _marginals import Counted
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf.model_selection import cross_val_marginals


class Shares(ClassifierMixin, BaseEstimator):
    """Gives every pixel the classes' shares of the training images, and keeps masks."""

    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.classes_ = np.unique(list(y))
        counts = weights @ np.array([[np.sum(one == k) for k in self.classes_] for one in y])
        self.shares_ = counts / counts.sum()
        return self

    def predict_proba(self, X):
        return (
            X[..., None] * self.shares_
            if hasattr(X, "ndim")
            else [x[..., None] * self.shares_ for x in X]
        )


X = np.ones((3, 2, 2))
Y = np.array([0, 5, 200]).repeat(4).reshape(3, 2, 2)
EXPECTED = np.broadcast_to((1 - np.eye(3))[:, None, None] / 2, (3, 2, 2, 3))


@pytest.mark.parametrize("container", [np.asarray, list, Counted])
def test_each_image_is_held_out_and_columns_follow_the_labels(container):
    cv = KFold(3, shuffle=True, random_state=0)
    marginals = cross_val_marginals(Shares(), container(X), container(Y), cv=cv)
    assert_array_equal(list(marginals), EXPECTED)
    assert container is Counted or type(marginals) is type(container(X))


def test_lazy_images_are_predicted_when_indexed():
    images = Counted(X)
    marginals = cross_val_marginals(Shares(), images, Y, cv=3)
    assert_array_equal(marginals[[2, 0]][0], EXPECTED[2])
    assert_array_equal(images.reads, [0, 0, 1])


def test_masks_are_kept():
    images = np.ma.array(X, mask=np.arange(12).reshape(X.shape) == 5)
    marginals = cross_val_marginals(Shares(), images, Y, cv=3)
    assert_array_equal(marginals.mask.all(axis=-1), images.mask)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_fit_parameters(routing):
    with config_context(enable_metadata_routing=routing):
        model = Shares().set_fit_request(sample_weight=True) if routing else Shares()
        params = {"sample_weight": np.array([1.0, 3.0, 1.0])}
        marginals = cross_val_marginals(
            model, X, Y, cv=GroupKFold(2), groups=[0, 0, 1], params=params
        )
    assert_allclose(marginals[:, 0, 0], [[0, 0, 1], [0, 0, 1], [0.25, 0.75, 0]])


def test_tables_are_as_in_scikit_learn():
    table, labels = load_iris(return_X_y=True)
    expected = cross_val_predict(GaussianNB(), table, labels, method="predict_proba")
    assert_allclose(cross_val_marginals(GaussianNB(), table, labels), expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match="exactly one test set"):
        cross_val_marginals(Shares(), X, Y, cv=ShuffleSplit(2, random_state=0))
    with pytest.raises(ValueError, match="no predict_proba"):
        cross_val_marginals(IoUDecisionRule(), X, Y)
