"""The SVM family as scikit-learn estimators. Importing this package loads scikit-learn."""

from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.one_class import OneClassSVM
from svmqp.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
