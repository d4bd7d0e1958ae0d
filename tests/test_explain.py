import math
import shutil
import subprocess
from dataclasses import replace

import pytest

import svmqp

X, Y = [[-2], [-1], [0], [1], [4]], [-1, -1, 1, -1, 1]
HOSTILE = ["<script>$x_1$ & 50% #^~", "\\input{secret}\n\\end{array} é"]


def test_the_derivation_has_the_users_numbers():
    explanation = svmqp.explain(svmqp.fit(X, Y))
    for expected in (
        "4·w₀ + b ≥ 1 − ξ₄",
        "w₀ = 2·α₀ + α₁ − α₃ + 4·α₄",
        "[ −2  −1  0   1  −4 ]",
        "7/25  18/25",
        "b = y₁ − w·x₁ = −1 + 2/5 = −3/5",
        "2/25 + 12/5 = 62/25",
        "64/25 − 2/25 = 62/25",
        "μ·ξ = 0  exactly",
    ):
        assert expected in explanation.text
    assert str(explanation) == explanation.text
    assert explanation._repr_latex_() == explanation.latex
    assert r"\tfrac{7}{25}" in explanation.latex


def test_hard_margin_has_no_slack():
    text = svmqp.explain(svmqp.fit([[0], [2]], [0, 1], C=math.inf)).text
    assert "ξ" not in text
    assert "μ" not in text


def test_b_as_an_interval():
    assert "−1 ≤ b ≤ 19/25" in svmqp.explain(svmqp.fit([[0], [1], [3], [4]], [0, 0, 1, 1], C=0.01)).text


def test_rbf_is_shown_in_decimals():
    text = svmqp.explain(svmqp.fit([[0], [1]], [0, 1], 10, svmqp.RBF(0.5))).text
    assert f"{1 / (1 - math.exp(-0.5)):.6g}·φ(x₁)" in text
    assert "rounded" in text


def test_a_spoiled_result_is_shown_to_be_wrong():
    text = svmqp.explain(replace(svmqp.fit(X, Y), b=0.5)).text
    assert "NOT certified" in text
    assert "The result has b = 0.5" in text


def test_labels_stay_text():
    explanation = svmqp.explain(svmqp.fit([[0], [1]], HOSTILE))
    assert all(repr(label) in explanation.text for label in HOSTILE)
    assert explanation.latex.isascii()
    assert not any(markup in explanation.latex for markup in ("<script", r"\input", "$x"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    results = [
        svmqp.fit(X, [HOSTILE[label > 0] for label in Y]),
        svmqp.fit([[0], [1e8]], [0, 1], math.inf),
        svmqp.fit(*svmqp.datasets.blobs(20)),
        svmqp.fit(*svmqp.datasets.blobs(6), kernel="rbf"),
        replace(svmqp.fit(X, Y), w=[1.0]),
    ]
    body = "\n".join(svmqp.explain(result).latex for result in results)
    source = rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "derivation.tex").write_text(source)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "derivation.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-1000:]


def test_limits_and_bad_input():
    with pytest.raises(svmqp.TooLargeError, match="20 rows"):
        svmqp.explain(svmqp.fit(*svmqp.datasets.blobs(21)))
    with pytest.raises(svmqp.InputError, match="RegressionDual"):
        svmqp.explain(svmqp.fit_problem(svmqp.RegressionDual(X, Y)))
