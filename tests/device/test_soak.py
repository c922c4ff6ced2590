from benchmarks.soak import Soak


def test_days_of_mishaps_lose_and_invent_nothing(broker, tmp_path):
    soak = Soak(tmp_path, broker, seed=1)
    soak.site.start()
    soak.run(days=2, mishaps_per_day=10)
    soak.finish()
    verdict = soak.verdict()
    soak.site.kill()
    assert len(soak.mishaps) == 6 and verdict.pop("completed hours") > 25
    assert not any(verdict.values()), verdict
