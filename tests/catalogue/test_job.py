"""Catalogue jobs: planning, resuming, invalid rows, and the protection of the user's files."""

import os
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hf_tryon import TryOnError, cli
from hf_tryon.catalogue import Catalogue
from hf_tryon.catalogue.tasks import MAX_PEOPLE_PER_BATCH
from tests.catalogue.recording_pipeline import RecordingPipeline, read_colors, run_job, write_gray_image
from tests.testing_utils import REPOSITORY_ROOT

CHART = "Size,Width (cm),Length (cm)\nXS,46,64\nS,49,67\nM,52,70\nL,55,73\nXL,58,76\nXXL,61,79\n"


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "shop"
    directory.mkdir()
    for gray_level, name in enumerate(["people/ann", "people/bo", "tops/red", "tops/blue", "tops/grey"], 1):
        write_gray_image(directory / f"{name}.png", gray_level)
    (directory / "chart.csv").write_text(CHART)
    return directory


def test_people_by_garments_by_sizes_are_each_prepared_once(directory):
    report, pipe = run_job(
        directory, 'person,garment,chart,size\npeople,tops/*.png,chart.csv,"s, Large"\npeople,tops\n'
    )
    colors = read_colors(directory / "out")
    assert len(colors) == len(report) == 18 and {row["status"] for row in report} == {"done"}
    assert (colors["ann_red_S"], colors["bo_grey_L"], colors["bo_blue"]) == ((1, 3, 67), (2, 5, 73), (2, 4, 0))
    assert pipe.calls.pop("images") == 18 and list(pipe.calls.values()) == [1] * 5


@pytest.mark.parametrize(("file_form", "cell_form"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("cell", ["Zoë/café [1].png", "Zoë/*.png", "Zoë"])
def test_a_path_matches_in_either_unicode_normal_form(directory, cell, file_form, cell_form):
    write_gray_image(directory / unicodedata.normalize(file_form, "Zoë/café [1].png"), 9)
    run_job(directory, f"person,garment,name\n{unicodedata.normalize(cell_form, cell)},tops/red.png,result\n")
    assert read_colors(directory / "out") == {"result": (9, 3, 0)}


@pytest.mark.parametrize(
    ("cell", "expected_name"), [("Mu\u0308ller", "Müller"), ("कुर्ता", "कुर्ता"), ("เสื้อ 1", "เสื้อ-1"), ("red ❤️", "red")]
)
def test_a_name_keeps_its_accents_and_vowel_signs(directory, cell, expected_name):
    report, _ = run_job(directory, f"person,garment,name\npeople/ann.png,tops/red.png,{cell}\n")
    assert report[0]["file"] == f"{expected_name}.png"


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Height (m),Chest (in)", "1.78,40"),
        ("height_in_cm,chest [inches]", "178,40"),
        ("Height,Chest in", "178,101.6cm"),
    ],
)
def test_a_heading_gives_its_unit_to_the_cells_that_have_none(directory, headings, cells):
    report, _ = run_job(directory, f"person,chart,size,worn,{headings}\npeople/ann.png,chart.csv,M,M,{cells}\n")
    assert report[0]["fit"] == "178.0 101.6 70.0"


def test_a_row_with_an_unknown_category_does_not_rename_the_image_of_a_valid_row(directory):
    report, _ = run_job(
        directory, "person,garment,category\npeople/ann.png,tops/red.png\npeople/ann.png,tops/red.png,tee"
    )
    assert [row["file"] for row in report] == ["ann_red.png", ""] and "category 'tee'" in report[1]["message"]


def test_a_pattern_matches_upper_case_extensions_and_nested_directories(directory):
    write_gray_image(directory / "people/2026/IMG_1.PNG", 9)
    report, _ = run_job(directory, "person,garment\npeople/**/*.png,tops/red.png\n")
    assert [row["file"] for row in report] == ["IMG_1_red.png", "ann_red.png", "bo_red.png"]


def test_many_people_are_dressed_in_bounded_memory(directory):
    for gray_level in range(20):
        write_gray_image(directory / f"crowd/{gray_level}.png", gray_level)
    _, pipe = run_job(directory, "person,garment\ncrowd,tops")
    tops = {"red": 3, "blue": 4, "grey": 5}
    assert read_colors(directory / "out") == {
        f"{index}_{top}": (index, tops[top], 0) for index in range(20) for top in tops
    }
    assert pipe.calls.pop("images") == 60 and list(pipe.calls.values()) == [1] * 23
    assert pipe.max_live_input_count == MAX_PEOPLE_PER_BATCH + 1


def test_without_a_garment_every_size_of_the_own_top_is_shown(directory):
    report, _ = run_job(directory, "person,chart,worn,height,chest\npeople/ann.png,chart.csv,m,178 cm,40in\n")
    assert [row["file"] for row in report] == [f"ann_{size}.png" for size in ("XS", "S", "M", "L", "XL", "XXL")]
    assert report[0]["fit"] == "178.0 101.6 70.0"


def test_garment_columns_are_combined_into_outfits(directory):
    report, _ = run_job(directory, "person,Garment 1,Garment 2\npeople/ann.png,tops/red.png,tops/*e?.png")
    assert [row["garment"] for row in report] == ["tops/red.png + tops/grey.png", "tops/red.png + tops/red.png"]
    assert read_colors(directory / "out") == {"ann_red-grey": (1, 53, 0), "ann_red-red": (1, 33, 0)}
    write_gray_image(directory / "tops/grey.png", 6)
    assert run_job(directory)[1].calls["images"] == 1 and read_colors(directory / "out")["ann_red-grey"] == (1, 63, 0)


def test_options_reach_the_pipeline_and_changing_one_renders_again(directory):
    header = "person,garment,Tuck,Layering,Keep mask,Seed,chart,size,Waist (cm),Hips,inseam,neck,stretch,fit\n"
    write_gray_image(directory / "mask.png", 255)
    row = "people/ann.png,tops/red.png,In,over,mask.png,7,chart.csv,M,80,40in,78,39,20%,boxy"
    options = run_job(directory, header + row)[1].options
    assert (options.pop("keep_mask") == 255).all()
    expected_size_options = {"waist": 80, "hip": 101.6, "inseam": 78, "neck": 39, "stretch": 0.2}
    assert options == {"tuck": "in", "layering": "over", "seed": 7} | expected_size_options
    assert run_job(directory, header + row.replace("In", "out"))[1].options["tuck"] == "out"
    write_gray_image(directory / "mask.png", 0)
    assert (run_job(directory)[1].options["keep_mask"] == 0).all()
    assert run_job(directory, header + "people/ann.png,tops/red.png,auto,,,0,,,high")[1].options == {}


@pytest.mark.parametrize("text", ["177.8", "1.778 m", "5 ft 10", "70 in", "5'10"])
def test_a_height_may_have_any_unit(directory, text):
    report, _ = run_job(directory, f"person,chart,size,height\npeople/ann.png,chart.csv,M,{text}\n")
    assert float(report[0]["fit"].split()[0]) == pytest.approx(177.8)


@pytest.mark.parametrize(
    ("column", "value"), [("tuck", "yes"), ("layering", "under"), ("seed", "-1"), ("waist", "8"), ("stretch", "20")]
)
def test_an_invalid_option_fails_its_row_by_name(directory, column, value):
    report, pipe = run_job(directory, f"person,chart,{column}\npeople,chart.csv,{value}")
    assert [row["status"] for row in report] == ["failed"] and column in report[0]["message"] and not pipe.calls


def test_the_suggested_size_follows_the_body_and_the_fit(directory):
    rows = [f"people/ann.png,chart.csv,Suggested,{cells}" for cells in ("94,,a", "94,Loose,b", "160,,c")]
    report, _ = run_job(directory, "\n".join(["person,chart,size,chest,fit,name", *rows]))
    lengths = {name: color[2] for name, color in read_colors(directory / "out").items()}
    assert lengths["a"] == 70 < lengths["b"] and report[0]["message"].startswith("Suggested size: M")
    assert report[2]["status"] == "failed" and "XXL" in report[2]["message"]


@pytest.mark.parametrize("size", ["M", "suggested"])
def test_the_stretch_that_a_chart_implies_reaches_the_pipeline(directory, size):
    (directory / "smocked.csv").write_text("Size,Width (cm),Length (cm)\nS,34,82\nM,37,84\nL,40,86")
    _, pipe = run_job(directory, f"person,chart,size,chest\npeople/ann.png,smocked.csv,{size},90")
    assert pipe.options["stretch"] > 0.3


@pytest.mark.parametrize(
    "manifest",
    [
        b"\xef\xbb\xbfPerson,Garment,Height\r\npeople/ann.png,tops/red.png,178.5\r\n,,\r\n",
        b"sep=;\r\nFr\xfchling;;\r\n\r\nPerson photo;Garment image;Height (cm)\r\npeople\\ann.png;tops\\red.png;178,5",
        "SKU\tGARMENT \t person\n1\t tops/red.png\tpeople/ann.png \n".encode("utf-16"),
        b'# spring\r"person","garment"\r# not yet\r"""people/ann.png""","./tops/red.png"\r',
    ],
)
def test_manifests_as_spreadsheets_save_them(directory, manifest):
    report, _ = run_job(directory, manifest)
    assert len(report) == 1 and read_colors(directory / "out") == {"ann_red": (1, 3, 0)}


@pytest.mark.parametrize(
    ("manifest", "expected_message"),
    [
        ("people/ann.png,tops/red.png", "has no header"),
        ("person,garment\n", "no rows"),
        ("person,garment,Garment photo\na,b,c", "more than one garment column"),
        ('person,garment\n"a,b\nc,d', "line 2"),
    ],
)
def test_an_unreadable_manifest_writes_nothing(directory, manifest, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        run_job(directory, manifest)
    assert not (directory / "out").exists()


def test_invalid_rows_are_reported_and_the_others_are_rendered(directory):
    (directory / "junk.png").write_text("not a photo")
    write_gray_image(directory / "bug.png", 9)
    rows = {
        "gone.png,tops": "Cannot read",
        "people/*.jpg,tops": "No photo matches",
        ",tops": "no person",
        "people": "no garment",
        "people,,,M": "no chart",
        "people,,chart.csv,7XL": "Choose from: XS, S",
        "people,,chart.csv,M,1.78": "metres",
        "people,tops,,,,surplus": "more cells",
        "people/ann.png,junk.png": "junk.png is not a",
        "bug.png,tops/red.png": "IndexError",
        "people/bo.png,tops/red.png": "",
    }
    report, _ = run_job(directory, "\n".join(["person,garment,chart,size,height", *rows]))
    for line, (row, expected_message) in enumerate(zip(report, rows.values(), strict=True), 2):
        assert (row["line"], row["status"]) == (
            str(line),
            "failed" if expected_message else "done",
        ) and expected_message in row["message"]
    assert list(read_colors(directory / "out")) == ["bo_red"]


def test_only_changed_tasks_are_rendered_again(directory):
    first, _ = run_job(directory, "person,garment,chart,size\npeople,tops,chart.csv,S/M")
    again, pipe = run_job(directory)
    assert again == first and not pipe.calls
    write_gray_image(directory / "tops/red.png", 200)
    (directory / "out/ann_blue_S.png").unlink()
    assert run_job(directory)[1].calls["images"] == 5 and read_colors(directory / "out")["bo_red_M"] == (2, 200, 70)
    (directory / "chart.csv").write_text(CHART.replace("52,70", "52,71"))
    assert run_job(directory)[1].calls["images"] == 6


KILL_SCRIPT = """
import os, pathlib, signal, sys
from tests.catalogue.recording_pipeline import run_job
replace, moved = pathlib.Path.replace, []
def kill_before_third_image(source, target):
    moved.extend([target] * (target.parent.name == "out"))
    return os.kill(os.getpid(), signal.SIGKILL) if len(moved) == 3 else replace(source, target)
pathlib.Path.replace = kill_before_third_image
run_job(pathlib.Path(sys.argv[1]), "person,garment\\npeople,tops")
"""


def test_a_killed_job_resumes(directory):
    paths = os.pathsep.join([str(REPOSITORY_ROOT), *sys.path])
    killed = subprocess.run([sys.executable, "-c", KILL_SCRIPT, directory], env=os.environ | {"PYTHONPATH": paths})
    assert killed.returncode == -signal.SIGKILL and len(read_colors(directory / "out")) == 2
    report, pipe = run_job(directory)
    assert pipe.calls["images"] == 4 and [row["status"] for row in report] == ["done"] * 6
    assert os.listdir(directory / "out/.hf-tryon-batch") == ["journal.sqlite"]


def test_two_jobs_cannot_share_a_directory(directory):
    run_job(directory, "person,garment\npeople,tops")
    with Catalogue(directory / "manifest.csv", directory / "out"), pytest.raises(TryOnError, match="Another batch"):
        run_job(directory)


def test_names_stay_inside_the_directory_and_cells_stay_text(directory):
    write_gray_image(directory / "=1+1.png", 7)
    (directory / "odd.csv").write_text("Size,Chest,Length\n@A1,49,68\n../../up,52,70\n")
    names = ["../outside.png", str(directory / "absolute"), "..", "NUL", "é" * 300]
    before = set(directory.rglob("*"))
    rows = [f"people/ann.png,tops/red.png,,{name}" for name in names]
    report, _ = run_job(directory, "\n".join(["person,garment,chart,name", "=1+1.png,,odd.csv", *rows]))
    assert [(row["person"], row["size"]) for row in report[:2]] == [("'=1+1.png", "'@A1"), ("'=1+1.png", "../../up")]
    assert {f"{name}.png" for name in read_colors(directory / "out")} == {row["file"] for row in report} and len(
        report
    ) == 7
    assert {path.relative_to(directory).parts[0] for path in set(directory.rglob("*")) - before} == {
        "out",
        "manifest.csv",
    }


def test_photos_of_one_name_get_images_of_their_own(directory):
    write_gray_image(directory / "other/red.png", 8)
    report, _ = run_job(directory, "person,garment\npeople/ann.png,*/red.png")
    colors = read_colors(directory / "out")
    assert [colors[Path(row["file"]).stem] for row in report] == [(1, 8, 0), (1, 3, 0)]


def test_inputs_and_other_files_are_never_replaced(directory):
    write_gray_image(directory / "people/notes.png", 9)
    before = read_colors(directory / "people")
    rows = [f"people/ann.png,tops/red.png,{name}" for name in ("ann", "notes", "new")]
    report, _ = run_job(directory, "\n".join(["person,garment,name", *rows]), "people")
    assert [row["status"] for row in report] == ["failed", "failed", "done"]
    report, _ = run_job(directory, "person,garment,name\npeople/new.png,tops/blue.png,new", "people")
    assert "one of the inputs" in report[0]["message"]
    assert read_colors(directory / "people") == before | {"new": (1, 3, 0)}
    (directory / "report.csv").write_text("mine")
    with pytest.raises(TryOnError, match="not written by this command"):
        run_job(directory, output_name=".")


def test_a_retouched_image_is_kept(directory):
    run_job(directory, "person,garment\npeople/ann.png,tops/red.png")
    write_gray_image(directory / "out/ann_red.png", 99)
    assert run_job(directory)[0][0]["status"] == "done"
    write_gray_image(directory / "tops/red.png", 200)
    assert "not replaced" in run_job(directory)[0][0]["message"] and read_colors(directory / "out") == {
        "ann_red": (99, 99, 99)
    }


def test_an_edited_report_survives(directory):
    run_job(directory, "person,garment\npeople,tops/red.png")
    for number, name in enumerate(["report-edited.csv", "report-edited-2.csv"]):
        edited = (directory / "out/report.csv").read_bytes() + b"approved\r\n"
        (directory / "out/report.csv").write_bytes(edited)
        run_job(directory)
        assert (directory / "out/report.csv").read_bytes() == edited and not (directory / "out" / name).exists()
        write_gray_image(directory / f"people/new{number}.png", 20 + number)
        report, _ = run_job(directory)
        assert len(report) == 3 + number and (directory / "out" / name).read_bytes() == edited
    run_job(directory, "person,garment\npeople,tops")
    assert len(list(directory.glob("out/*.csv"))) == 3


@pytest.mark.parametrize("name", ["", "sku"])
@pytest.mark.parametrize(
    ("file_name", "content"),
    [("tops/red.png", b"not a photo"), ("tops/red.png", b""), ("chart.csv", CHART.replace("M,52,70\n", "").encode())],
    ids=["the task fails", "the garment is invalid", "the size is invalid"],
)
def test_a_failed_row_has_no_image_until_it_is_fixed(directory, file_name, content, name):
    rows = [f"people/ann.png,tops/red.png,chart.csv,M,{name}", "people/ann.png,tops/blue.png"]
    first_report, _ = run_job(directory, "\n".join(["person,garment,chart,size,name", *rows]))
    original = (directory / file_name).read_bytes()
    (directory / file_name).write_bytes(content)
    report, _ = run_job(directory)
    assert report[0]["status"] == "failed" and "moved to outdated/" in report[0]["message"]
    assert read_colors(directory / "out") == {"ann_blue": (1, 4, 0)}
    assert read_colors(directory / "out/outdated") == {name or "ann_red_M": (1, 3, 70)}
    (directory / file_name).write_bytes(original)
    report, pipe = run_job(directory)
    assert report == first_report and not pipe.calls and len(read_colors(directory / "out")) == 2


def test_a_failed_row_leaves_the_images_of_other_rows_and_manifests(directory):
    header = "person,garment,chart,size\n"
    row = "people/ann.png,tops/red.png,chart.csv,"
    (directory / "other.csv").write_text(f"{header}{row}S")
    with Catalogue(directory / "other.csv", directory / "out", ".png") as catalogue:
        list(catalogue.make(RecordingPipeline()))
    run_job(directory, f"{header}{row}M\n{row}L")
    run_job(directory, f"{header}{row}M\n{row}7XL")
    assert set(read_colors(directory / "out")) == {"ann_red_S", "ann_red_M"}


def test_moving_the_directory_keeps_images_and_their_names(directory):
    write_gray_image(directory / "other/red.png", 8)
    first_report, _ = run_job(directory, "person,garment\npeople,*/red.png")
    moved_directory = directory.rename(directory.with_name("moved"))
    os.utime(moved_directory / "people/ann.png", (0, 0))
    report, pipe = run_job(moved_directory)
    assert report == first_report and not pipe.calls and len(read_colors(moved_directory / "out")) == 4


def test_images_are_reused_after_inputs_or_results_are_renamed(directory):
    run_job(directory, "person,garment\npeople,tops/red.png")
    (directory / "people/ann.png").rename(directory / "people/cy.png")
    (directory / "people/bo.png").rename(directory / "people/ann.png")
    (directory / "out/bo_red.png").rename(directory / "out/final.png")
    assert not run_job(directory)[1].calls
    assert read_colors(directory / "out") == {"cy_red": (1, 3, 0), "ann_red": (2, 3, 0), "final": (2, 3, 0)}


def test_images_are_rendered_again_only_if_the_weights_differ(directory):
    run_job(directory, "person,garment\npeople/ann.png,tops/red.png")
    rendered_counts = []
    for model_name, weights in [("a", b"1"), ("copy", b"1"), ("copy", b"2")]:
        model = directory / model_name
        model.mkdir(exist_ok=True)
        (model / "model.safetensors").write_bytes(weights)
        with Catalogue(directory / "manifest.csv", directory / "out", ".png", str(model)) as catalogue:
            rendered_counts.append(len(list(catalogue.make(RecordingPipeline()))))
    assert rendered_counts == [1, 0, 1]


def test_wildcards_skip_earlier_results(directory):
    first, _ = run_job(directory, "person,garment\npeople/*,tops", "people")
    assert run_job(directory, output_name="people")[0] == first


def test_the_command_prints_each_error_once_and_loads_no_unneeded_model(directory, monkeypatch):
    (directory / "tops/junk.png").write_text("not a photo")
    (directory / "manifest.csv").write_text("person,garment,hieght\npeople,tops\n")
    arguments = ["batch", str(directory / "manifest.csv"), "-o", str(directory / "out")]
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: RecordingPipeline())
    result = CliRunner().invoke(cli.app, arguments)
    assert result.exit_code == 1 and "6 made, 0 already there, 2 failed" in result.stdout
    assert result.stderr.count("Line 2: junk.png") == 1 and "not used: hieght" in result.stderr
    (directory / "tops/junk.png").unlink()
    monkeypatch.delattr(cli.shared, "load_pipeline")
    result = CliRunner().invoke(cli.app, arguments)
    assert result.exit_code == 0 and "0 made, 6 already there" in result.stdout
