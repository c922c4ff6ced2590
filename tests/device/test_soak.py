from tests.device.soak import Soak


def test_days_of_mishaps_lose_and_invent_nothing(broker, tmp_path, models_are_probed_once):
    soak = Soak(tmp_path, broker, seed=1)
    soak.site.start()
    # A day and a half is too short to leave any mishap to chance.
    soak.cut_power(unsynchronised_s=2 * 3600)
    soak.run(days=0.15, mishaps_per_day=0)
    for mishap in (soak.stall_broker, soak.drop_subscriber, soak.damage_store, soak.kill):
        mishap()
        soak.run(days=0.1, mishaps_per_day=0)
    soak.run(days=0.6, mishaps_per_day=12)
    soak.finish()
    verdict = soak.verdict()
    soak.site.kill()
    assert len(soak.mishaps) >= 7 and soak.archive.corrected and soak.archive.requests > 1
    assert verdict.pop("completed hours") > 20 and verdict.pop("destroyed while running") <= 1
    assert not any(verdict.values()), verdict
