"""Ratios to peers, and the file of saved figures."""

import json

import pytest

from benchmarks import results


def row(unit, **values):
    return {"label": "Work", "unit": unit, "values": values}


@pytest.mark.parametrize(
    ("key", "measured", "expected"),
    [
        ("bulk", row("/s", timerd=[1, 300, 900], redis=[100], beanstalkd=[5]), (3, "redis")),
        ("bulk", row("/s", timerd=[300], redis=[100], beanstalkd=[200]), (1.5, "beanstalkd")),
        ("sequence", row("/s", timerd=[80], redis=[100], beanstalkd=[200]), (0.8, "redis")),
        ("lateness_1k", row("ms", timerd=[1], redis=[2], beanstalkd=[9]), (0.5, "redis")),
        ("lateness_1k", row("ms", timerd=[3], redis=[9], beanstalkd=[1.5]), (2, "beanstalkd")),
        ("bulk", row("/s", timerd=[300]), None),
    ],
)
def test_a_ratio_is_of_medians_and_names_its_peer(key, measured, expected):
    assert results.peer_ratio(key, measured) == expected


def test_saving_a_row_again_keeps_no_peer_of_the_earlier_run(tmp_path):
    file, burst = tmp_path / "peers.json", row("/s", timerd=[5])
    results.save(file, {}, {"bulk": row("/s", timerd=[1], redis=[2]), "burst": burst})
    results.save(file, {}, {"bulk": row("/s", timerd=[3])})
    assert json.loads(file.read_text())["rows"] == {"bulk": row("/s", timerd=[3]), "burst": burst}
