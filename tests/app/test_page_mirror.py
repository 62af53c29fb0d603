"""The Mirror tab in Chromium, whose fake camera plays a clip."""

import pytest
from playwright.sync_api import expect

from spaces_app.thumbnails import decode_data_uri
from tests.app.app_utils import at_each_width, get_corner_color, wait_until
from tests.testing_utils import get_teal_mask

COUNT_CONCURRENT_FRAMES = """() => {
    const originalFetch = window.fetch;
    let pendingCount = window.maxPendingFrames = 0;
    window.fetch = (url, options) => {
        if (!String(options?.body).includes("render_frame")) return originalFetch(url, options);
        window.maxPendingFrames = Math.max(window.maxPendingFrames, ++pendingCount);
        return originalFetch(url, options).finally(() => pendingCount--);
    };
}"""


@pytest.fixture
def page(page):
    page.open_tab("Mirror")
    return page


def get_frame(page):
    expect(page.form).to_have_attribute("data-state", "live")
    return decode_data_uri(page.panel.get_by_alt_text("You, in the garment").get_attribute("src"), 1000)


def is_camera_on(page):
    return page.panel.locator("video").evaluate("video => video.srcObject.active")


@at_each_width
def test_message_and_controls_follow_the_state(page, fake_pipeline, browser_context, garment_paths):
    status = page.panel.get_by_role("status")
    start_button = page.form.get_by_role("button", name="Start the camera")
    page.browser_page.evaluate(COUNT_CONCURRENT_FRAMES)
    start_button.click()
    expect(status).to_have_text("Add a photo of the garment first.")
    expect(status).to_be_in_viewport(ratio=1)
    expect(start_button).to_be_hidden()

    for color in ("red", "blue"):
        page.upload_files(garment=garment_paths[color])
        wait_until(lambda color=color: get_corner_color(get_frame(page)) == color)
    expect(status).to_have_text("Step back until your hips show.")
    page.form.get_by_label("Size to show").select_option("XXL")
    wait_until(lambda: "target" in fake_pipeline.get_last_call("wear"))
    assert fake_pipeline.get_last_call("wear")["target"].length == 68

    browser_context.set_offline(True)
    try:
        expect(page.form).to_have_attribute("data-state", "waiting")
    finally:
        browser_context.set_offline(False)
    assert get_corner_color(get_frame(page)) == "blue"
    assert page.browser_page.evaluate("maxPendingFrames") == 1

    page.click_button("Stop the camera")
    expect(start_button).to_be_visible()
    assert not is_camera_on(page)

    page.browser_page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error()) }")
    start_button.click()
    expect(status).to_contain_text("The camera could not be started")
    expect(status).to_be_in_viewport(ratio=1)
    expect(start_button).to_be_visible()


def test_real_pipeline_dresses_the_camera_until_the_tab_is_left(page, real_pipeline):
    page.click_button("Try the example")
    wait_until(lambda: get_teal_mask(get_frame(page)).mean() > 0.02)
    video = page.panel.locator("video").element_handle()
    page.open_tab("Photo")
    assert not video.evaluate("video => video.srcObject.active")
