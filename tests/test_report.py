import math
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app
from svmqp.datasets import blobs, rings

X, y = blobs(40)
LABELS = ["</script><script>document.title='ran'</script>", "_$x$ & <b>"]
NAMES = ["<img src=x onerror=\"document.title='ran'\">", "{{ 7 * 7 }} 価格 $5 or $6"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "page.html"
    result = svmqp.fit(X, np.where(y > 0, LABELS[1], LABELS[0]))
    svmqp.write_report(result, file, title="<i>Mine</i>", feature_names=NAMES)
    return file


@pytest.fixture
def page(browser, file):
    """The report on a phone. It must raise no error, and ask for nothing but itself."""
    page, errors, requests = browser.new_page(viewport={"width": 360, "height": 700}, offline=True), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]


def test_the_page_fits_a_phone(page):
    assert "Certified optimal" in page.inner_text("#verdict")
    assert page.locator("figure svg").count() == 7
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_names_stay_text(page):
    assert page.title() == page.inner_text("h1") == "<i>Mine</i>"
    assert page.locator("#points th").all_text_contents()[-2:] == NAMES
    assert set(page.locator("#points td:nth-child(2)").all_text_contents()) == set(LABELS)
    assert NAMES[1] in page.locator("svg text").all_text_contents()
    assert page.locator("img, b, i").count() == 0


def test_the_table_sorts_numbers_as_numbers(page):
    expected = np.sort(svmqp.fit(X, y).functional_margins)
    for order in (expected, expected[::-1]):
        page.get_by_role("button", name="functional margin").click()
        cells = page.locator("#points td:nth-child(6)").all_text_contents()
        np.testing.assert_allclose(np.array(cells, float), order, rtol=1e-5)


def test_the_slider_shows_what_a_fresh_fit_gives(page):
    assert page.inner_text("[data-fact=C]") == "1"
    boundaries = set()
    for stop in ("10", "20", page.get_attribute("#slider", "max")):
        page.fill("#slider", stop)
        fresh = svmqp.fit(X, y, C=float(page.inner_text("[data-fact=C]")))
        assert float(page.inner_text("[data-fact=objective]")) == pytest.approx(fresh.primal_objective)
        assert page.locator("#scene [data-kind=b]").count() == fresh.counts["bound_sv"]
        boundaries.add(page.get_attribute("#boundary", "d"))
    assert len(boundaries) == 3


def text_of(result, tmp_path):
    svmqp.write_report(result, tmp_path / "page.html")
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_uncertified_result_says_so(tmp_path):
    with pytest.warns(svmqp.UncertifiedWarning):
        result = svmqp.fit(X, y, kernel=svmqp.Sigmoid(1.0, -1.0), backend="smo")
    text = text_of(result, tmp_path)
    assert "NOT certified:" in text
    assert "Certified optimal" not in text
    assert "There is no slider: the kernel matrix is indefinite" in text


def test_a_hard_margin_with_a_kernel_has_a_slider(tmp_path):
    text = text_of(svmqp.fit(*rings(30, noise=0.1), math.inf, "rbf"), tmp_path)
    assert 'id="slider"' in text
    assert "NOT certified" not in text


def test_large_data_gives_a_small_page_that_admits_its_sample(tmp_path):
    text = text_of(svmqp.fit(*blobs(30_000)), tmp_path)
    assert len(text) < 1_000_000
    assert "500 of the 30,000 rows" in text
    assert "There is no slider" in text


def test_the_command(tmp_path):
    data, output = tmp_path / "data.csv", tmp_path / "page.html"
    data.write_text("height,code\n0,007\n1,007\n3,12\n4,12\n")
    assert CliRunner().invoke(app, ["report", str(data), "-o", str(output)]).exit_code == 0
    written = output.read_text(encoding="utf-8")
    assert "class 007" in written
    assert "w: height" in written
    for arguments in (["-o", str(data)], ["-o", str(output), "-C", "-1"]):
        assert CliRunner().invoke(app, ["report", str(data), *arguments]).exit_code == 2
    assert output.read_text(encoding="utf-8") == written


def test_an_indefinite_kernel_gets_no_claim_from_duality(tmp_path):
    with pytest.warns(svmqp.UncertifiedWarning):
        result = svmqp.fit(X, y, kernel=svmqp.Sigmoid(1.0, 1.0))
    svmqp.write_report(result, tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The optimum lies between" not in html
    assert ">nan<" not in html
