"""The Size tab in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from hf_tryon.media import read_photo

MARKUP_LABEL = "<i id=x>${1}{{x}}"
CHART_TEXT = f"Size,Length (cm),Chest width (cm)\nM,60,46\n{MARKUP_LABEL},76,60"


@pytest.fixture
def page(page):
    page.open_tab("Size")
    return page


def get_cell(page, column, row_number):
    return page.form.get_by_label(f"{column}, row {row_number}", exact=True)


def paste_chart(page, text):
    page.form.get_by_placeholder("Paste the shop's chart").fill(text)


def paste_into_cell(page, cell, text):
    page.browser_page.evaluate("text => navigator.clipboard.writeText(text)", text)
    cell.press("Control+V")


def test_unit_switch(page, fake_pipeline, person_path):
    cell = get_cell(page, "Chest (flat)", 6)
    page.upload_files(person=person_path)
    page.select_radio("inches")
    expect(cell).to_have_value("23.62")
    page.run_job()
    assert fake_pipeline.get_last_call("sizes")["chart"]["XXL"].width == 60
    page.select_radio("cm")
    expect(cell).to_have_value("60")

    # An invalid cell is marked, and neither the unit nor any other cell changes.
    invalid_cell = get_cell(page, "Length", 2)
    invalid_cell.fill("5x")
    page.select_radio("inches")
    expect(invalid_cell).to_have_attribute("aria-invalid", "true")
    expect(page.form.locator(".chart-note")).to_contain_text("Row 2, Length")
    expect(page.form.get_by_role("radio", name="cm")).to_be_checked()
    expect(cell).to_have_value("60")
    invalid_cell.fill("50.8")
    page.select_radio("inches")
    expect(invalid_cell).to_have_value("20")
    expect(page.form.locator("[aria-invalid]")).to_have_count(0)


def test_pasted_chart(page, fake_pipeline, person_path):
    worn_select = page.form.get_by_label("Size worn")
    page.upload_files(person=person_path)

    # A refused chart gives no advice.
    paste_chart(page, "no chart")
    page.submit_form()
    expect(page.panel.get_by_role("alert")).to_contain_text("The size chart could not be read")
    assert fake_pipeline.get_last_call("sizes") is None

    # A new chart clears the size worn, although it has that label too.
    worn_select.select_option("M")
    paste_chart(page, CHART_TEXT)
    expect(get_cell(page, "Size", 2)).to_have_value(MARKUP_LABEL)
    expect(worn_select).to_have_value("")

    # An example replaces the photo, and not the visitor's chart.
    page.click_button("Try the example")
    page.wait_for_result()
    expect(page.panel.locator("h3")).to_have_text(["M", f"{MARKUP_LABEL} suggested"])
    assert page.browser_page.locator("#x").count() == 0

    # One size opens large, and can be downloaded.
    page.click_button("Open size M")
    expect(page.viewer.get_by_role("img", name="Size M")).to_be_in_viewport()
    assert read_photo(page.download_file(page.viewer)).shape == (1024, 768, 3)
    page.browser_page.keyboard.press("Escape")

    get_cell(page, "Length", 1).fill("61")
    page.wait_for_state("stale")
    page.open_tab("Mirror")
    expect(page.form.get_by_label("Size to show").locator("option")).to_have_text(["Original", "M", MARKUP_LABEL])


def test_spreadsheet_cells_and_file(page):
    paste_into_cell(page, get_cell(page, "Length", 6), "70\t25\r\n72\t26\r\n74\t27\r\n")
    expect(get_cell(page, "Sleeve", 8)).to_have_value("27")
    expect(get_cell(page, "Length", 6)).to_have_value("70")
    expect(get_cell(page, "Length", 5)).to_have_value("65")

    paste_into_cell(page, get_cell(page, "Size", 1), "Size\tChest width (cm)\tLength (cm)\nS\t48\t66\nL\t54\t72")
    expect(get_cell(page, "Length", 2)).to_have_value("72")
    expect(page.form.locator("tbody tr")).to_have_count(3)

    chart_file = {"name": "chart.csv", "mimeType": "text/csv", "buffer": b"Size,Length (cm)\nM,71"}
    page.form.get_by_label("Open a file").set_input_files(chart_file)
    expect(get_cell(page, "Length", 1)).to_have_value("71")


def test_measurements_are_echoed(page, fake_pipeline, person_path):
    page.select_radio("inches")
    for label, text, expected in (
        ("Height", "tall", "is not a length"),
        ("Height", "6", "183 cm, 6 ft 0 in"),
        ("Height", "1m78", "178 cm, 5 ft 10 in"),
        ("Chest", "40", "102 cm, 40 in"),
        ("Height", "5.10", "178 cm, 5 ft 10 in"),
    ):
        page.form.get_by_role("textbox", name=label, exact=True).fill(text)
        expect(page.form.get_by_label(f"{label} as read")).to_contain_text(expected)
    page.upload_files(person=person_path)
    page.run_job()
    arguments = fake_pipeline.get_last_call("sizes")
    assert (arguments["height"], arguments["chest"]) == pytest.approx((177.8, 101.6))
    page.select_radio("Fit map")
    expect(page.panel.get_by_role("img", name="You in size M")).to_have_attribute("src", re.compile("fit_map"))
    page.wait_for_state("done")


def test_body_chart_gives_advice_with_no_photo(page):
    paste_chart(page, "Size,To fit waist (cm)\nS,70-78\nM,78-86\nL,86-94")
    expect(page.form.get_by_role("columnheader")).to_have_text(["Size", "To fit waist"])
    page.select_radio("inches")
    page.form.get_by_role("textbox", name="Waist", exact=True).fill("32")
    page.run_job()
    expect(page.panel.get_by_role("heading", level=2)).to_contain_text("Try size M")
    page.click_button("Show all columns")
    expect(get_cell(page, "Inseam", 1)).to_be_visible()
