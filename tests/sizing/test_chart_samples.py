"""Whole charts as shops write them. fixtures/charts.txt describes its own format."""

import re

import pytest

from hf_tryon import SizeChart, TryOnError
from tests.testing_utils import FIXTURES_DIRECTORY

_, *PARTS = re.split(r"^=== (.*)\n", (FIXTURES_DIRECTORY / "charts.txt").read_text("utf-8"), flags=re.M)
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
CHECK = re.compile(r"^([?!~@]) (.*)\n", re.M)


def get_values_cm(size, name):
    group, _, key = name.rpartition("_")
    if group == "body":
        return sorted(set(size.body_ranges[key]))
    value = size.stretched[key] if group else getattr(size, key)
    return [] if value is None else [value]


@pytest.mark.parametrize("name", CASES)
def test_a_chart_is_parsed_or_rejected_with_the_cause(name):
    checks = CHECK.findall(CASES[name])
    text = CHECK.sub("", CASES[name]).replace("\\t", "\t")
    assert checks
    for symbol, expected in checks:
        if symbol == "!":
            with pytest.raises(TryOnError, match=re.escape(expected)):
                SizeChart.parse(text)
        elif symbol == "~":
            assert expected in " ".join(SizeChart.parse(text).notes)
        elif symbol == "@":
            assert SizeChart.parse(text).kind == expected
        else:
            label, assignments = expected.split(": ")
            size = SizeChart.parse(text)[label]
            for field, values in (assignment.split("=") for assignment in assignments.split()):
                expected_cm = [float(value) for value in values.split("-") if value]
                assert get_values_cm(size, field) == pytest.approx(expected_cm, abs=0.02), size
