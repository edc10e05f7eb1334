import shutil
from dataclasses import replace

import pytest

from compose.report import write_report
from tests.report.synthetic import make_run, whole_study

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these, Chromium calls home on its own account.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    subjects = [made for made in whole_study(families=2) if made.task in ("addone", "scan")]
    awkward = "<script>console.error(1)</script>" + "w" * 200
    subjects.append(replace(subjects[0], model=f"/models/{'w' * 90}", description=awkward, text=awkward))
    return write_report([make_run(tmp_path_factory.mktemp("run"), *subjects)])


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.mark.parametrize("width", [1280, 400])
def test_the_page_is_quiet_offline_and_fits(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    errors, requests = [], []
    page.on("console", errors.append)
    page.on("pageerror", errors.append)
    page.on("request", requests.append)
    page.goto(report.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.clientWidth])")
    assert errors == []
    assert [r.url for r in requests if not r.url.startswith("data:")] == [report.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(images) == 9  # a curve for each model that was probed
    tables = page.evaluate("[...document.querySelectorAll('.scroll')].map(box => box.scrollWidth - box.clientWidth)")
    assert width < 1280 or not any(tables)
    sentence, curve = (page.locator(f".finding {part}").first.bounding_box() for part in (".sentence", "img"))
    assert sentence["y"] < 800
    assert (curve["x"] > sentence["x"] + sentence["width"]) == (width == 1280)
    # Every figure has loaded, and none is shrunk so far that its text cannot be read.
    assert all(0 < natural * 0.9 <= shown for natural, shown in images)
    page.close()
