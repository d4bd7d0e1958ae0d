"""Train class pairs, then search a grid, on a Dask cluster. Needs `pip install distributed`.

For several machines, give `Client` the address of your scheduler in place of the local cluster.
"""

from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

import svmqp


def main():
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=600, stratify=y, random_state=0)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster), parallel_config(backend="dask"):
        # One fit: each of the 45 pairs of digits is a task.
        model = svmqp.SVC(n_jobs=-1).fit(X_train, y_train)
        # A search: each candidate on each fold is a task, so the pairs within it stay together.
        grid = {"C": [1, 10], "gamma": [1e-4, 1e-3]}
        search = GridSearchCV(svmqp.SVC(n_jobs=1), grid, cv=3, n_jobs=-1).fit(X_train, y_train)

    accuracy = search.score(X_test, y_test)
    print(f"{len(model.results_)} class pairs, all certified: {model.certified_}")
    print(f"best of the grid: {search.best_params_}, test accuracy {accuracy:.1%}")
    assert model.certified_
    assert search.best_estimator_.certified_
    assert accuracy > 0.95


if __name__ == "__main__":  # the workers import this file
    main()
