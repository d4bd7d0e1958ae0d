"""Data files and model files. scikit-learn loads only when a file needs it."""

from svmqp.files.data import Data
from svmqp.files.libsvm_models import load_libsvm, save_libsvm
from svmqp.files.models import load, save
from svmqp.files.reading import read_data

__all__ = ["Data", "load", "load_libsvm", "read_data", "save", "save_libsvm"]
