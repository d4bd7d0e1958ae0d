import io
import math
import warnings

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure

import svmqp
from svmqp import plots
from svmqp.datasets import blobs, rings

X, y = blobs(40)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def marked(ax, kind=""):
    marks = [line for line in ax.lines if line.get_gid() and line.get_gid().startswith(kind)]
    return np.vstack([line.get_xydata() for line in marks])


def labelled(ax, label):
    return next(artist for artist in ax.get_children() if str(artist.get_label()).startswith(label))


def rendered(ax):
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="error"):
        ax.figure.savefig(buffer, format="svg")
    return buffer.getvalue()


ARGUMENTS = {
    "backends": lambda: [svmqp.compare(X, y, backends=["ipm", "smo"])],
    "hulls": lambda: [X, y],
    "path": lambda: [svmqp.regularization_path(X, y)],
    "structure": lambda: [svmqp.KernelDual(X, y)],
}


@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_takes_and_returns_axes(name, ax):
    draw, arguments = getattr(plots, name), ARGUMENTS.get(name, lambda: [svmqp.fit(X, y)])()
    figures = plt.get_fignums()  # other tests may leave some open
    plt.close(draw(*arguments).figure)
    settings = dict(mpl.rcParams)
    assert draw(*arguments, ax=ax) is ax
    assert ax.get_title().strip() in rendered(ax)
    assert dict(mpl.rcParams) == settings
    assert plt.get_fignums() == figures
    with pytest.raises(svmqp.InputError):
        draw(*["nonsense"] * len(arguments), ax=ax)


@pytest.mark.parametrize(("data", "kernel", "error"), [((X, y), "linear", 1e-9), (rings(60), "rbf", 0.01)])
def test_curves_and_slacks_lie_where_f_says(data, kernel, error, ax):
    result = svmqp.fit(*data, kernel=kernel)
    plots.boundary(result, ax)
    ends = np.array(labelled(ax, "slack").get_segments())[:, 1]
    curves = [np.vstack(labelled(ax, label).get_segments()) for label in ("boundary", "margins")]
    for points, level in zip([*curves, ends], (0, 1, 1), strict=True):
        np.testing.assert_allclose(abs(result.decision_function(points)), level, atol=error)
    assert {kind: len(marked(ax, kind)) for kind in result.counts} == result.counts


@pytest.mark.parametrize("form", ["one feature", "five", "sparse", "precomputed"])
def test_other_data_is_drawn_against_f(form, ax):
    wide = np.column_stack([X, np.random.default_rng(1).normal(size=(40, 3))])
    data = {"one feature": X[:, :1], "five": wide, "sparse": sp.csr_array(wide), "precomputed": X @ X.T}[form]
    result = svmqp.fit(data, y, kernel="precomputed" if form == "precomputed" else "linear")
    points = marked(plots.boundary(result, ax))
    np.testing.assert_allclose(np.sort(points[:, 0]), np.sort(result.decision_values))
    assert np.ptp(points[:, 1]) > 1


def test_weighted_points_share_one_step(ax):
    plots.complementarity(svmqp.fit(X, y, C=0.5, sample_weight=np.arange(40) % 4), ax)
    np.testing.assert_allclose(marked(ax, "bound_sv")[:, 1], 0.5)
    np.testing.assert_allclose(marked(ax, "margin_sv")[:, 0], 1)
    assert len(marked(ax)) == 30


@pytest.mark.parametrize("draw", [plots.boundary, plots.losses])
def test_a_row_of_zero_weight_is_not_drawn_as_a_non_sv_on_the_wrong_side(draw, ax):
    draw(svmqp.fit([[0, 0], [2, 0], [3, 0]], [0, 1, 0], sample_weight=[1, 1, 0]), ax)
    assert (len(marked(ax, "margin_sv")), len(marked(ax))) == (2, 2)
    assert "zero weight" in ax.get_title()


def test_a_missing_boundary_is_explained(ax):
    exclusive_or = svmqp.fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])  # by symmetry, w = 0
    assert "f is constant" in plots.boundary(exclusive_or, ax).get_title()


def test_structure_writes_short_entries_in_full(ax):
    plots.structure(svmqp.HardMarginPrimal([[155], [3.25]], [0, 1]), ax)
    assert {"155", "-3.25"} <= {text.get_text() for text in ax.texts}


def test_hulls_show_the_nearest_points_or_a_shared_one(ax):
    plots.hulls([[0, -1], [0, 1], [2, 0], [3, 1], [3, -1]], [0, 0, 1, 1, 1], ax)
    np.testing.assert_allclose(labelled(ax, "nearest").get_xydata(), [[0, 0], [2, 0]], atol=1e-12)
    plots.hulls([[0, 0], [2, 2], [0, 2], [2, 0]], [0, 0, 1, 1], ax)
    np.testing.assert_allclose(labelled(ax, "a point in both").get_xydata(), [[1, 1]])


def test_structure_shows_the_signs_of_the_matrices(ax):
    qp = svmqp.KernelDual(X, y).qp
    for image, matrix in zip(plots.structure(qp, ax).images, (qp.P, qp.G, qp.A), strict=True):
        np.testing.assert_array_equal(image.get_array(), np.sign(matrix))


def test_names_stay_text(ax):
    result = svmqp.fit(X, np.where(y > 0, "$a_{$", "_hidden"))
    svg = rendered(plots.boundary(result, ax, feature_names=["from $1 to $2", r"$\nope$"]))
    for text in ("$a_{$", "_hidden", "from $1 to $2", r"$\nope$"):
        assert text in svg


@pytest.mark.parametrize(
    ("data", "labels", "C"),
    [([[0, 0], [1, 0]], [0, 1], math.inf), ([[1, 1]] * 3, [0, 1, 1], 1), ([[0, 0, 0]] * 2, [0, 1], 1)],
)
def test_degenerate_data_draws_without_warnings(data, labels, C):
    result = svmqp.fit(data, labels, C)
    for draw in (plots.boundary, plots.complementarity, plots.losses):
        with warnings.catch_warnings(action="error"):
            ax = draw(result, Figure().subplots())
        assert len(marked(ax)) == len(labels)
        assert all(line in rendered(ax) for line in ax.get_title().splitlines())


def test_a_sample_says_so_and_keeps_a_rare_class(ax):
    plots.boundary(svmqp.fit(blobs(5000)[0], np.arange(5000) < 3), ax)
    assert "1,000 of 5,000" in ax.get_title()
    assert sum(len(line.get_xdata()) for line in ax.lines if line.get_gid().endswith("+1")) == 3


def test_an_uncertified_result_says_so(ax):
    assert "NOT certified" in plots.boundary(svmqp.hinge.descend(X, y, epochs=3), ax).get_title()
