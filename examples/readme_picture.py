"""Draw the README's picture: `python examples/readme_picture.py [FILE]`, by default boundary.png."""

import sys

from matplotlib.figure import Figure

import svmqp
from svmqp import plots

result = svmqp.fit(*svmqp.datasets.blobs(60), C=1.0)
assert result.certified
assert all(result.counts.values())  # all three kinds of point appear

figure = Figure(figsize=(9, 4.6), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=(1, 1.1))
plots.boundary(result, left).set_title(f"Primal: objective {result.primal_objective:.10f}")
plots.complementarity(result, right).set_title(f"Dual: objective {result.dual_objective:.10f}")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "boundary.png", dpi=100)
