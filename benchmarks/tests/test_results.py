import json

import pytest

from benchmarks import results


def row(unit, **values):
    return {"label": "Work", "unit": unit, "values": values}


@pytest.mark.parametrize(
    ("key", "measured", "verdict"),
    [
        ("bulk", row("/s", timerd=[1, 300, 900], redis=[100], beanstalkd=[5]), "goal met"),
        ("bulk", row("/s", timerd=[300], redis=[100], beanstalkd=[200]), "MISSED"),
        ("sequence", row("/s", timerd=[80], redis=[100], beanstalkd=[200]), "met"),
        ("lateness_1k", row("ms", timerd=[1], redis=[2], beanstalkd=[9]), "met"),
        ("lateness_1k", row("ms", timerd=[1], redis=[9], beanstalkd=[1.5]), "MISSED"),
        ("bulk", row("/s", timerd=[300]), ""),
        ("busy", row("ms", timerd=[21]), "MISSED"),
    ],
)
def test_a_median_is_judged_against_the_peer_to_beat(key, measured, verdict):
    assert results.judge(key, measured)[-1] == verdict


def test_saving_a_row_again_keeps_no_peer_of_the_earlier_run(tmp_path):
    file, burst = tmp_path / "peers.json", row("/s", timerd=[5])
    results.save(file, {}, {"bulk": row("/s", timerd=[1], redis=[2]), "burst": burst})
    results.save(file, {}, {"bulk": row("/s", timerd=[3])})
    assert json.loads(file.read_text())["rows"] == {"bulk": row("/s", timerd=[3]), "burst": burst}
