from benchmarks.soak import Soak


def test_days_of_mishaps_lose_and_invent_nothing(broker, tmp_path):
    soak = Soak(tmp_path, broker, seed=1)
    soak.site.start()
    soak.cut_power(unsynchronised_s=4 * 3600)  # Two days are too few to leave this to chance.
    soak.run(days=0.25, mishaps_per_day=10, restarts=False)
    soak.kill()
    soak.run(days=1.75, mishaps_per_day=10)
    soak.finish()
    verdict = soak.verdict()
    soak.site.kill()
    assert len(soak.mishaps) == 6 and soak.corrected_hours
    assert verdict.pop("completed hours") > 25
    assert not any(verdict.values()), verdict
