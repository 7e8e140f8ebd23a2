import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up_logs import HOSTILE, fault, start, write_log
from PIL import Image
from selenium import webdriver


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not (program and shutil.which("chromedriver")):
        pytest.skip("there is no browser: these need chromedriver, and chromium or google-chrome")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser):
    def open_report(width=1280):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(Path("report.html").resolve().as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        return lambda selector: browser.find_elements("css selector", selector)

    return open_report


def pictures(find):
    def pixels(image):
        assert image.get_property("naturalWidth") > 0
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(image.get_property("src")[22:]))))

    return {
        name.text: pixels(image)
        for name, image in zip(find("figure b"), find("figure img"), strict=True)
    }


@pytest.mark.parametrize("width", [1280, 360])
def test_report_of_a_run(drive, cli, page, width):
    cli("load", drive, "--batch-size", 8, "--epochs", 2, "--policy", "skip")
    cli("log", "--html", "report.html")
    find = page(width)
    assert [total.text for total in find("#totals b")] == ["386", "6", "14", "0", "2", "0"]
    assert len(find("#steps div")) == 50
    assert find("#steps div")[0].get_attribute("title") == "1 from epoch 0, step 0"
    assert find("#reasons")[0].text.split()[:2] == ["checksum", "10"]
    drawn = pictures(find)
    sky, gray, red = (120, 170, 230), (128, 128, 128), (226, 40, 40)
    assert np.allclose(drawn["town01/rgb/0007.jpg"][[5, -5]].mean(1), [sky, gray], atol=6)
    assert np.array_equal(drawn["town04/semantics/0039.png"][[0, -1], 0], [sky, (0, 0, 0)])
    # Rows 500 to 506 of 1,049.
    assert np.flatnonzero((drawn["town02/lidar/0011.bin"][-1] == red).all(1)).tolist() == [
        122,
        123,
        124,
    ]
    find("#search")[0].send_keys("LIDAR missing")
    assert [cell.text for cell in find("#rows td:first-child")] == ["town03/lidar/0003.bin"]


def test_report_of_a_check(drive, cli, page):
    cli("check", drive, "--html", "report.html", status=1)
    find = page()
    assert find("#totals div")[0].text.split("\n") == ["200", "samples checked"]
    assert "replace 7 samples" in find("#sections")[0].text
    assert "town01/rgb/0007.jpg" in pictures(find)


def test_report_far_from_its_data_says_why_it_has_no_pictures(drive, cli, page):
    cli("load", drive)
    shutil.rmtree("data")
    cli("log", "--html", "report.html")
    assert "cannot open the folder" in page()("#notes")[0].text


def test_names_stay_text(cli, page, browser):
    faults = [
        fault(name, reason=name, message=name, field=name, run=HOSTILE[0]) for name in HOSTILE
    ]
    write_log("a", start(run=HOSTILE[0], host=HOSTILE[0]), *faults)
    cli("log", "logs", "--html", "report.html")
    find = page(360)
    assert HOSTILE[0] in [cell.text for cell in find("#rows td:first-child")]
    assert (browser.title, len(find("script")), find("img")) == ("sureload: logs", 2, [])


def test_a_hundred_thousand_rejections_can_be_searched(cli, page):
    faults = (fault(f"c{i % 999}/{i:06}.jpg", "missing", position=i) for i in range(100_000))
    write_log("a", start(samples=100_000), *faults)
    cli("log", "logs", "--html", "report.html")
    find = page()
    assert (len(find("#rows tr")), find("#found")[0].text) == (100, "100,000 of 100,000")
    find("#more")[0].click()
    assert len(find("#rows tr")) == 200
    find("#search")[0].send_keys("099999")
    assert [cell.text for cell in find("#rows td:first-child")] == ["c99/099999.jpg"]
