"""grid_search.py BACKEND: times a scikit-learn grid search through joblib on two workers, and prints JSON.

It makes 60 fits of a support vector classifier to the 1,797 digits that come with scikit-learn. The first search
starts the workers, and the second finds them running.
"""

import json
import sys
import time

import joblib
import rfaas.joblib  # noqa: F401
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC


def main(backend: str) -> None:
    images, digits = load_digits(return_X_y=True)
    figures = {}
    with joblib.parallel_config(backend=backend, n_jobs=2):
        for key in "first_ms", "second_ms":
            search = GridSearchCV(SVC(), {"C": [0.3, 1, 3, 10], "gamma": [1e-4, 3e-4, 1e-3]})
            start = time.perf_counter()
            search.fit(images, digits)
            figures[key] = 1e3 * (time.perf_counter() - start)
            if search.best_score_ < 0.95:
                sys.exit(f"the best score is only {search.best_score_}")
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
