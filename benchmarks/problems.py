"""The data sets of the benchmarks. Public ones are read in place from ../shared/data."""

import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# C and gamma, as they are customarily set for these sets
RBF_SETTINGS = {
    "magic": (1.0, 0.1),
    "ijcnn1": (32.0, 2.0),
    "a9a": (1.0, 0.05),
    "cod-rna_std": (1.0, 0.125),
    "w8a": (10.0, 0.05),
}


class Absent(Exception):
    """A public data set is not on this machine."""


def standardised(X):
    X = X.toarray() if sp.issparse(X) else X
    deviations = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def read(name):
    """X and y as the file has them; X is sparse only if most of it is zero."""
    found = [
        path for ending in ("", ".xz", ".csv.xz", ".csv.gz") if (path := DATA / (name + ending)).exists()
    ]
    if not found:
        raise Absent(f"{name} is not in ../shared/data")
    if ".csv" in found[0].name:
        frame = pd.read_csv(found[0], header=None)
        return np.ascontiguousarray(frame.iloc[:, :-1], dtype=float), frame.iloc[:, -1].to_numpy()
    with (lzma.open if found[0].suffix == ".xz" else open)(found[0], "rb") as file:
        X, y = datasets.load_svmlight_file(file)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return (X.toarray() if X.nnz > 0.3 * X.shape[0] * X.shape[1] else X), y


def gaussian(rows, columns, noise=1.0):
    """Labels from a random hyperplane, blurred by noise."""
    random = np.random.default_rng(0)
    X, w = random.standard_normal((rows, columns)), random.standard_normal(columns)
    return X, np.where(X @ (2 * w / np.linalg.norm(w)) + noise * random.standard_normal(rows) > 0, 1.0, -1.0)


def text_like(rows, columns, words=80):
    """Unit rows of Zipf-distributed words with idf weights."""
    random = np.random.default_rng(0)
    chosen = (columns ** random.random(rows * words)).astype(np.int32) - 1
    starts = np.arange(0, rows * words + 1, words, dtype=np.int32)
    X = sp.csr_matrix((np.log(2.0 + chosen), chosen, starts), shape=(rows, columns))
    X.sum_duplicates()
    X = sp.csr_matrix(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1))))
    scores = X @ random.standard_normal(columns)
    return X, np.where(scores + 0.3 * random.standard_normal(rows) > np.median(scores), 1.0, -1.0)


def two_classes(name):
    """A named problem with labels ±1. "2000x50" is generated, and so is "text50000x100000"."""
    if name[-1].isdigit() and "x" in name:
        shape = map(int, name.removeprefix("text").split("x"))
        return text_like(*shape) if name.startswith("text") else gaussian(*shape)
    X, y = read(name)
    if name == "mnist_5k":
        return X / 255, np.where(y % 2, 1.0, -1.0)
    return standardised(X) if name == "magic" else X, np.where(y == np.unique(y)[1], 1.0, -1.0)
