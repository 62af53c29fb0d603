"""The Photo and Video tabs in Chromium."""

import re
from pathlib import Path

import numpy as np
import pytest
from gradio.utils import get_upload_folder
from gradio_client import handle_file
from PIL import Image
from playwright.sync_api import expect

from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.media import VideoReader, read_photo
from spaces_app.thumbnails import decode_data_uri
from tests.app.app_utils import at_each_width, get_corner_color, wait_until
from tests.app.fake_pipeline import WARNING
from tests.testing_utils import FIXTURES_DIRECTORY

COPY_IMAGE = """async (color) => {
    const canvas = new OffscreenCanvas(40, 40);
    Object.assign(canvas.getContext("2d"), {fillStyle: color}).fillRect(0, 0, 40, 40);
    await navigator.clipboard.write([new ClipboardItem({"image/png": await canvas.convertToBlob()})]);
}"""
# Also lifts the recording's time limit, which a loaded machine could reach before the test clicks Finish.
SKIP_COUNTDOWN = """() => {
    const originalSetTimeout = window.setTimeout;
    window.setTimeout = (callback, delayMs) => originalSetTimeout(callback, {1000: 0, 15000: 1e6}[delayMs] ?? delayMs);
}"""


def get_video_color(page):
    with VideoReader(page.download_file()) as reader:
        return get_corner_color(next(iter(reader)).rgb)


def get_thumbnail(page, name):
    return decode_data_uri(page.get_tile(name).locator("img").get_attribute("src"), 1000)


@at_each_width
def test_resubmit_cancel_and_queue(page, fake_pipeline, client, short_clip, garment_paths):
    status = page.panel.locator(".working").get_by_role("status")
    page.upload_files(person=short_clip, garment=garment_paths["red"])

    # A second submission replaces the running job.
    fake_pipeline.gate.clear()
    page.submit_form()
    expect(status).to_have_text("Frame 1 of 8")
    page.upload_files(garment=garment_paths["blue"])
    page.select_radio("Dress")
    page.submit_form()
    expect(page.form.get_by_text("Found a dress")).to_be_visible()
    fake_pipeline.gate.set()
    page.wait_for_result()
    assert get_video_color(page) == "blue"
    expect(page.panel.locator(".history li")).to_have_count(1)

    # Cancel stops the job, and a submission in the same instant runs.
    fake_pipeline.gate.clear()
    page.submit_form()
    expect(status).to_have_text("Frame 1 of 8")
    page.click_button("Cancel")
    wait_until(lambda: fake_pipeline.open_video_count == 0)
    page.submit_form()
    page.form.evaluate("form => { form.querySelector('[data-action=cancel]').click(); form.requestSubmit() }")
    fake_pipeline.gate.set()
    page.wait_for_result()
    expect(page.panel).to_contain_text("Dressed 8 of 8 frames")

    # Behind two other visitors' jobs, the position in the queue is in view and advances.
    fake_pipeline.gate.clear()
    other_jobs = []
    for expected_status in ("ITERATING", "IN_QUEUE"):
        job = client.submit(handle_file(short_clip), handle_file(GARMENT), api_name="/video")
        wait_until(lambda job=job, expected=expected_status: job.status().code.name == expected)
        other_jobs.append(job)
    page.submit_form()
    expect(status).to_have_text("Waiting: you are number 2 in the queue.")
    expect(status).to_be_in_viewport(ratio=1)
    expect(page.panel.locator(".spinner")).to_be_in_viewport()
    fake_pipeline.gate.set()
    page.wait_for_result()
    assert get_video_color(page) == "blue"
    assert [job.result()[1]["frames"] for job in other_jobs] == [8, 8]


@at_each_width
def test_lost_connection_keeps_the_uploads(page, fake_pipeline, browser_context, person_path, garment_paths):
    page.open_tab("Photo")
    page.upload_files(person=person_path, garment=garment_paths["red"])
    alert = page.panel.get_by_role("alert")

    # The job's event stream ends early.
    page.browser_page.route("**/queue/data*", lambda route: route.abort(), times=1)
    page.submit_form()
    expect(alert).to_contain_text("could not be reached")
    page.click_button("Try again")
    page.wait_for_result()
    assert page.get_result_color() == "red"

    # A file is chosen, and the form submitted, with no network at all.
    browser_context.set_offline(True)
    try:
        page.get_tile("garment").locator("input").set_input_files(garment_paths["blue"])
        expect(page.get_tile("garment")).to_contain_text("could not be reached")
        page.submit_form()
        expect(alert).to_contain_text("could not be reached")
    finally:
        browser_context.set_offline(False)
    expect(page.get_tile("person").get_by_role("img")).to_be_visible()
    page.click_button("Try again")
    page.wait_for_result()
    assert page.get_result_color() == "blue"


@at_each_width
def test_changed_input_marks_the_result_stale_and_clears_the_error(page, fake_pipeline, person_path, garment_paths):
    page.open_tab("Photo")
    page.upload_files(person=person_path)
    page.submit_form()
    expect(page.panel.get_by_role("alert")).to_have_text("Add a photo of the garment first.")
    page.upload_files(garment=garment_paths["red"])
    expect(page.panel.get_by_role("alert")).to_be_hidden()

    page.run_job()
    notice = page.panel.get_by_text("Out of date")
    expect(notice).to_be_hidden()
    page.select_radio("Outfit")
    expect(notice).to_be_visible()
    page.select_radio("Auto")
    expect(notice).to_be_hidden()

    # An input that changes during the job makes its result stale on arrival.
    fake_pipeline.gate.clear()
    page.submit_form()
    page.wait_for_state("running")
    page.upload_files(garment=garment_paths["green"])
    fake_pipeline.gate.set()
    expect(notice).to_be_visible()
    page.click_button("Update")
    page.wait_for_result()
    assert page.get_result_color() == "green"


def test_slider_viewer_and_history(page, person_path, garment_paths):
    page.open_tab("Photo")
    for color in ("red", "blue"):
        page.upload_files(person=person_path, garment=garment_paths[color])
        page.run_job()
    expect(page.panel.get_by_text(WARNING)).to_be_visible()
    page.panel.get_by_role("slider").fill("80")
    expect(page.panel.locator(".comparison")).to_have_css("--split", "80%")

    page.click_button("Full size")
    expect(page.viewer.get_by_role("img")).to_have_js_property("naturalWidth", Image.open(person_path).width)
    page.viewer.get_by_role("button", name="Close").click()
    page.click_button("Side by side")
    figures = page.viewer.locator("figure")
    expect(figures).to_have_count(2)
    assert [get_corner_color(read_photo(page.download_file(figure))) for figure in figures.all()] == ["red", "blue"]
    page.browser_page.keyboard.press("Escape")
    page.click_button("Result 1")
    assert page.get_result_color() == "red"

    # Leaving the page deletes its results.
    result_url = page.panel.get_by_role("link", name="Download").get_attribute("href")
    visit_directory = next(Path(get_upload_folder()).glob(f"visits/*/{result_url.split('/')[-2]}")).parent
    assert len(list(visit_directory.glob("*/try-on.jpg"))) == 2
    page.browser_page.goto("about:blank")
    wait_until(lambda: not visit_directory.exists())


def test_outfit_style_and_painted_mask(page, fake_pipeline, garment_paths):
    page.open_tab("Photo")
    page.upload_files(person=PERSON, garment=garment_paths["red"])
    page.open_options()
    page.form.get_by_label("Third garment: choose a file").set_input_files(garment_paths["blue"])
    page.select_radio("Tucked in")
    page.select_radio("Keep it on")
    page.form.get_by_label("Seed").fill("3")
    page.click_button("Mark what must not change")
    canvas = page.browser_page.get_by_role("img", name="The marked area")
    expect(canvas).to_be_visible()
    box = canvas.bounding_box()
    canvas.click(position={"x": box["width"] / 4, "y": box["height"] * 3 / 4})
    page.browser_page.get_by_role("button", name="Done").click()
    expect(page.form.get_by_text("An area is marked")).to_be_visible()
    page.run_job()
    expect(page.form.get_by_text("Found a top, a top")).to_be_visible()
    options = fake_pipeline.get_last_call("photo")
    assert options["seed"] == 3
    assert (options["tuck"], options["layering"], options["keep_mask"].shape) == ("in", "over", (1024, 768))
    assert np.argwhere(options["keep_mask"]).mean(axis=0) == pytest.approx([768, 192], abs=4)

    page.upload_files(person=GARMENT)
    page.run_job()
    assert "keep_mask" not in fake_pipeline.get_last_call("photo")


def test_paste_and_camera(page):
    page.open_tab("Photo")
    page.browser_page.evaluate(COPY_IMAGE, "rgb(220 20 20)")
    page.browser_page.keyboard.press("Control+V")
    page.wait_for_upload("person")
    page.browser_page.evaluate(COPY_IMAGE, "rgb(20 20 220)")
    page.click_button("Garment: paste")
    page.wait_for_upload("garment")
    assert [get_corner_color(get_thumbnail(page, name)) for name in ("person", "garment")] == ["red", "blue"]

    dialog = page.browser_page.get_by_role("dialog", name="Camera")
    page.browser_page.evaluate(SKIP_COUNTDOWN)
    for name, label in (("garment", "Garment"), ("person", "You")):
        page.click_button(f"{label}: remove")
        page.click_button(f"{label}: camera")
        dialog.get_by_role("button", name="Take the photo").click()
        page.wait_for_upload(name)
        assert get_thumbnail(page, name).std() > 10  # a frame of the clip, not a blank one
    assert not page.browser_page.locator("dialog.camera video").evaluate("video => video.srcObject.active")

    page.open_tab("Video")
    page.click_button("You: camera")
    dialog.get_by_role("button", name="Record").click()
    expect(dialog).to_have_attribute("data-state", "recording")
    video = dialog.locator("video")
    start_s = video.evaluate("video => video.currentTime")
    wait_until(lambda: video.evaluate("video => video.currentTime") > start_s + 1)
    dialog.get_by_role("button", name="Finish").click()
    page.wait_for_upload("person")


def test_uploads_that_the_browser_cannot_decode(page, tmp_path):
    Image.open(PERSON).reduce(8).save(tmp_path / "me.gif")
    heic_path = FIXTURES_DIRECTORY / "heic" / "portrait.heic"
    heic_file = {"name": "IMG_1.HEIC", "mimeType": "application/octet-stream", "buffer": heic_path.read_bytes()}
    page.upload_files(person=tmp_path / "me.gif", garment=heic_file)
    assert np.abs(get_thumbnail(page, "garment").astype(int) - read_photo(heic_path)).mean() < 3

    tile = page.get_tile("person")
    tile.locator("input").set_input_files({"name": "<img src=x>.mp4", "mimeType": "video/mp4", "buffer": b"words"})
    expect(tile.get_by_role("alert")).to_contain_text(re.compile(r"img src.*\.mp4"))
    page.submit_form()
    expect(page.panel.get_by_role("alert")).to_contain_text(re.compile(r"img src.*\.mp4"))
    assert page.browser_page.locator("img[src=x]").count() == 0


def test_examples_run_and_every_control_has_an_accessible_name(page, browser_context):
    expect(page.browser_page.get_by_text("adults who have agreed")).to_be_visible()
    session = browser_context.new_cdp_session(page.browser_page)
    control_roles = {"button", "textbox", "radio", "checkbox", "combobox", "slider", "spinbutton", "link", "tab"}
    for tab in ("Video", "Photo", "Size", "Mirror"):
        page.open_tab(tab)
        page.click_button("Try the example")
        if tab == "Mirror":
            expect(page.form).to_have_attribute("data-state", "live")
        else:
            page.wait_for_result()
        page.open_options()
        nodes = session.send("Accessibility.getFullAXTree")["nodes"]
        controls = [node for node in nodes if not node["ignored"] and node["role"]["value"] in control_roles]
        assert len(controls) > 15
        assert [node for node in controls if not node["name"]["value"].strip()] == []
