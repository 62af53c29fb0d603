"""Helpers for the app's tests."""

import time

import numpy as np
import pytest
from gradio_client import handle_file
from playwright.sync_api import expect

from hf_tryon.media import read_photo

TIMEOUT_S = 180  # only a failing test waits this long
VIEWPORTS = {"desktop": {"width": 1280, "height": 860}, "phone": {"width": 360, "height": 640}}
COLORS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}

at_each_width = pytest.mark.parametrize("page", VIEWPORTS, indirect=True)


def call_endpoint(client, endpoint, *paths, **options):
    return client.predict(*(path and handle_file(path) for path in paths), **options, api_name=endpoint)


def wait_until(predicate):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not predicate():
        assert time.monotonic() < deadline_s, f"predicate is still false after {TIMEOUT_S} s"
        time.sleep(0.05)


def get_corner_color(image):
    """The name of the color that FakePipeline painted, or None."""
    return next((name for name, color in COLORS.items() if np.abs(image[4, 4] - np.array(color)).max() < 20), None)


class AppPage:
    """The page in a browser. Its methods act on the open tab."""

    def __init__(self, page):
        self.browser_page = page
        self.form = page.locator("[role=tabpanel]:not([hidden]) form")
        self.panel = self.form.locator(".result-panel")
        self.viewer = page.get_by_role("dialog", name="Large view")

    def open_tab(self, name):
        self.browser_page.get_by_role("tab", name=name).click()

    def open_options(self):
        self.form.evaluate("form => form.querySelectorAll('details').forEach(details => details.open = true)")

    def get_tile(self, name):
        return self.form.locator(f"[data-upload={name}]")

    def upload_files(self, **files):
        for name, file in files.items():
            self.get_tile(name).locator("input").set_input_files(file)
            self.wait_for_upload(name)

    def wait_for_upload(self, name):
        expect(self.get_tile(name)).to_have_attribute("data-state", "ready")

    def click_button(self, name):
        self.form.get_by_role("button", name=name, exact=True).click()

    def select_radio(self, label):
        self.form.locator(".pills").get_by_text(label, exact=True).click()

    def submit_form(self):
        self.form.locator(".primary[type=submit]").click()

    def wait_for_state(self, state):
        expect(self.panel).to_have_attribute("data-state", state)

    def wait_for_result(self):
        expect(
            self.form.locator("[data-state=done], [data-state=stale], .result-panel[data-state=failed]")
        ).to_be_visible()
        assert self.panel.get_attribute("data-state") == "done", self.panel.inner_text()

    def run_job(self):
        self.submit_form()
        self.wait_for_result()

    def download_file(self, scope=None):
        with self.browser_page.expect_download() as event:
            (scope or self.panel).get_by_role("link", name="Download").click()
        path = event.value.path()
        return path.rename(path.with_name(f"{path.name}-{event.value.suggested_filename}"))

    def get_result_color(self):
        return get_corner_color(read_photo(self.download_file()))
