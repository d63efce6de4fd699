"""Sparse linear SVMs over grids of penalties, with a duality gap for every model.

Every model minimises `mean(loss) + alpha/2·‖w‖² + beta·‖w‖₁`. The help of each name has its
parameters and an example.

SparseSVCCV, SparseSVRCV
    A classifier and a regressor whose penalties are chosen by cross-validation. Start here.
SparseSVC, SparseSVR
    The same at one pair of penalties.
StabilitySelector
    Selects the features that are selected on most random half-samples.
svm_path, SVMPath
    Every model of a grid of penalties.
screen
    The safe screening rules of the SIFS paper, without a solver.
load_libsvm, load_libsvm_dask
    Read LIBSVM text.
save, load
    Store a model or a path in a file, without pickle.
plot
    Draws a path, a fitted estimator or a fitted selector.

Examples
--------
>>> from sklearn.datasets import make_classification
>>> from sifs_rs import SparseSVCCV
>>> X, y = make_classification(200, 20, n_redundant=0, class_sep=2, random_state=0)
>>> model = SparseSVCCV().fit(X[:150], y[:150])
>>> model.score(X[150:], y[150:]) > 0.9
True
"""

import lazy_loader

# Names load on first use, so that the command answers --help without importing SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
