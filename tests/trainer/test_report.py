"""The reports' words and names, where no training is needed."""

import pytest

from tyndall_trainer import api
from tyndall_trainer.demo.synthetic import synthetic_colocation
from tyndall_trainer.report.formatting import short_names

TABLE = synthetic_colocation(20)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["roof", "yard"], ["roof", "yard"]),
        (["2025_winter_roof.csv", "2025_winter_yard.csv"], ["roof", "yard"]),
        (["winter-2025-sensor", "winter-2025-sensor-2"], ["unit 1", "unit 2"]),
    ],
)
def test_a_legend_keeps_what_tells_names_apart(names, expected):
    assert list(short_names(names).values()) == expected


def test_a_units_name_stays_text(tmp_path):
    units = {"</script><b>x": TABLE, "<a href=y>": TABLE.assign(reference=5.0)}
    api.evaluate("builtin", units, insist=True, place="<i>z").save(tmp_path)
    body = (tmp_path / "evaluation.html").read_text().partition("<body>")[2]
    assert "too few hours to judge for &lt;a href=y&gt;" in body
    assert not any(text in body for text in ("<b>x", "<a href=y", "<i>z", "u003cb\\u003ex"))


def test_an_evaluation_against_a_distant_monitor_claims_no_fit(tmp_path):
    distant = api.Provenance(reference_distance_km=12.0).attach(TABLE.copy())
    api.evaluate("builtin", distant).save(tmp_path)
    page = (tmp_path / "evaluation.html").read_text()
    assert "The monitor stood 12.0 km away" in page
    assert "distant_reference" not in page
