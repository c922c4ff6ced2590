"""The air between the sensors, on synthetic towns."""

import numpy as np
import pandas as pd
import pytest
from pykrige import OrdinaryKriging

from tests.hub.synthetic_network import (
    DAY,
    DEGREES_PER_KM,
    HOUR,
    START,
    add,
    end_of,
    places,
    readings,
)
from tyndall_hub import alerts, interpolation, pausing
from tyndall_hub.geography import nearest, points_km
from tyndall_hub.interpolation import months
from tyndall_hub.interpolation.field import interpolate
from tyndall_hub.interpolation.kriging import Neighbourhoods, weighted
from tyndall_hub.interpolation.learning import learn
from tyndall_hub.store import nodes


def at_km(*spots):
    """Points so many km north and east."""
    return points_km(*(np.array(spots, float) * DEGREES_PER_KM).T)


def estimated(table, *spots, sites=None):
    sites = places() if sites is None else sites
    structure, _ = learn(table, sites)
    return interpolate(structure, table, sites, structure.targets(at_km(*spots)))


def prepared(store, table, **more):
    add(store, table, **more)
    alerts.catch_up(store, end_of(table))
    interpolation.refit(store, end_of(table))
    return int(table.index[-1])


def test_kriging_agrees_with_pykrige_whichever_sites_report():
    random = np.random.default_rng(0)
    sites, targets = random.uniform(0, 9, (12, 2)), random.uniform(0, 9, (5, 2))
    values = np.where(random.random((6, 12)) < 0.3, np.nan, random.uniform(5, 50, (6, 12)))
    around = Neighbourhoods(np.isfinite(values), at_km(*sites), at_km(*targets))
    weights, variance = around.weights(np.full(12, 0.7))
    ours = weighted(weights, around.gather(values))
    for hour, row in enumerate(values):
        seen = np.isfinite(row)
        peer = OrdinaryKriging(*sites[seen].T, row[seen], "linear", {"slope": 1, "nugget": 0.7})
        expected, expected_variance = peer.execute("points", *targets.T)
        np.testing.assert_allclose(ours[hour], expected, rtol=1e-4)
        np.testing.assert_allclose(variance[hour] + 0.7, expected_variance, rtol=1e-4)


def test_a_site_is_left_out_even_where_others_share_its_place():
    points = at_km((0, 0), (0, 0), (0, 0), (0, 2))
    index, distance = nearest(points, points, 4, skip=np.arange(4))
    for site in range(4):
        assert sorted(index[site, np.isfinite(distance[site])]) == [
            n for n in range(4) if n != site
        ]


def test_hidden_sites_are_estimated_better_than_by_the_mean_and_their_intervals_hold():
    table, hidden = readings(14, side=5, slope=0.15), [6, 13, 17]
    known = table.drop(columns=hidden).mask(np.random.default_rng(1).random((336, 22)) < 0.1)
    found = estimated(known, (1, 1), (2, 3), (3, 2), sites=places(5))
    truth = table[hidden].to_numpy()
    plain = known.mean(axis=1).to_numpy()[:, None]
    assert np.std(found.pm25 - truth) < 0.5 * np.std(plain - truth)
    assert 0.85 < np.mean((found.low <= truth) & (truth <= found.high)) < 0.97


def test_the_quoted_error_is_that_of_a_node_left_out():
    """With independent noise and no structure it cannot be below the noise, as a fit's would be."""
    table = pd.DataFrame(20 + np.random.default_rng(0).normal(0, 2, (200, 16)))
    _, accuracy = learn(table, places())
    assert 2 < accuracy.rmse < 2.3 and 0.85 < accuracy.coverage < 0.95
    assert (accuracy.nodes, accuracy.hours, round(accuracy.mean)) == (16, 200, 20)


@pytest.mark.parametrize(
    ("sites", "spot", "share"), [([5], (1, 1), 0.95), ([0, 1, 4, 5], (0.5, 0.5), 0.6)]
)
def test_a_local_plume_stays_where_it_was_seen(sites, spot, share):
    table = readings(10, slope=0)  # So the network learns that differences are noise.
    table.iloc[100:106, sites] = 200.0
    found = estimated(table, spot, (3, 3))
    (near, far), top = found.pm25[102], found.high[102, 0]
    assert near > share * 200 and top > 195 and far < 0.4 * near


def test_a_spot_that_is_always_dirty_is_not_taken_for_a_bad_unit():
    table = readings(10, slope=0)
    table[5] *= 5
    found, own = estimated(table, (1, 1)), table[5].to_numpy()
    assert np.mean(found.pm25[:, 0] / own) > 0.9 and np.mean(found.high[:, 0] >= own) > 0.9


def test_a_town_wide_peak_of_one_hour_keeps_its_height():
    table = readings(10, slope=0, noise=0.3)
    table.iloc[[100, -1]] = 300.0
    found = estimated(table, (1.5, 1.5)).pm25[:, 0]
    assert found[100] > 250 and found[-1] > 290


@pytest.mark.parametrize("fault", ["low", "noisy"])
def test_a_bad_unit_hardly_moves_the_map_beside_it(fault):
    table = readings(10)
    spoilt = table.copy()
    spoilt[5] *= 0.1 if fault == "low" else np.random.default_rng(2).uniform(0.3, 1.7, 240)
    ratio = estimated(spoilt, (1.1, 1)).pm25 / estimated(table, (1.1, 1)).pm25
    assert np.sqrt(np.mean((ratio - 1) ** 2)) < 0.06


def test_a_reference_monitor_counts_for_more_and_a_wide_interval_for_less(sqlite_store):
    table = readings(5, slope=0.01) * np.random.default_rng(3).uniform(0.85, 1.15, 16)
    widths = pd.DataFrame(0.2, table.index, table.columns)
    widths[10] = 0.6
    keys = add(sqlite_store, table, pm25_low=table * (1 - widths), pm25_high=table * (1 + widths))
    with sqlite_store.write() as db:
        nodes.update(db, {keys[5]: {"kind": "reference"}})
    interpolation.refit(sqlite_store, end_of(table))

    def influence(site):
        spot, hour = (START + 50 * HOUR, *places().loc[site]), table.iloc[[50]][[site]]
        before = interpolation.estimate(sqlite_store, *spot).pm25
        add(sqlite_store, hour + 1)
        change = interpolation.estimate(sqlite_store, *spot).pm25 - before
        add(sqlite_store, hour)
        return change

    assert influence(5) > 1.15 * influence(6) > 2 * influence(10)


@pytest.mark.parametrize("seed", range(8))
def test_any_record_gives_ordered_finite_estimates(seed):
    random = np.random.default_rng(seed)
    count = random.integers(3, 8)
    sites = pd.DataFrame(
        random.integers(0, 1 + seed % 3, (count, 2)) * 0.01, columns=places().columns
    )
    values = random.choice([-2, 0, 0, 5, 900][: 2 + seed % 4], (1 + seed * 4, count)).astype(float)
    values[1:][random.random(values[1:].shape) < 0.5] = np.nan
    found = estimated(pd.DataFrame(values), (0, 0), (9, 9), sites=sites)
    any_site = np.isfinite(values).any(axis=1)
    assert np.isnan(found.pm25[~any_site]).all()
    low, pm25, high = (each[any_site] for each in (found.low, found.pm25, found.high))
    assert ((low >= 0) & (low <= pm25) & (pm25 <= high) & np.isfinite(high)).all()


def test_the_surface_follows_the_air_and_fades_away_from_the_nodes(store):
    table = readings(3, slope=0.15)
    table.iloc[-1] = 10 + 5 * places()["latitude"] / DEGREES_PER_KM
    hour_s = prepared(store, table)
    surface = interpolation.surface(store, hour_s)
    assert surface.nodes == 16
    assert surface.south < 0 < 3 * DEGREES_PER_KM < surface.north
    assert surface.pm25[0].mean() > 22 > 13 > surface.pm25[-1].mean()
    assert surface.certainty[32, 32] > 0.8 > 0.3 > surface.certainty[0, 0]
    inside, outside = (
        interpolation.estimate(store, hour_s, km * DEGREES_PER_KM, 0) for km in (2, 30)
    )
    assert inside.pm25 == pytest.approx(20, abs=1.5)
    assert outside.high - outside.low > 3 * (inside.high - inside.low)
    assert interpolation.accuracy(store).nodes == 16
    with pytest.raises(interpolation.NoEstimateError, match="within 50 km"):
        interpolation.estimate(store, hour_s, 1, 1)


def test_a_network_across_the_date_line_with_one_node_abroad_has_a_small_surface(sqlite_store):
    where = places()
    where["longitude"] = (where["longitude"] + 359.99) % 360 - 180
    where.loc[15] = 48, 11
    surface = interpolation.surface(sqlite_store, prepared(sqlite_store, readings(2), where=where))
    assert surface.east - surface.west < 0.1 and np.isfinite(surface.pm25).all()


def test_with_too_few_nodes_there_is_no_surface_and_a_reason(sqlite_store):
    table = readings(2)
    with pytest.raises(interpolation.NoEstimateError, match="this network has 2"):
        interpolation.surface(sqlite_store, prepared(sqlite_store, table[[0, 1]]))
    table.iloc[-1, 2:] = np.nan
    with pytest.raises(interpolation.NoEstimateError, match="this hour has 2"):
        interpolation.surface(sqlite_store, prepared(sqlite_store, table))


def test_stuck_paused_and_simulated_nodes_do_not_inform_the_map(sqlite_store):
    table = readings(3)
    hour_s = prepared(sqlite_store, table * 40, simulated=True, prefix="s")
    assert interpolation.surface(sqlite_store, hour_s).nodes == 16
    truth = table.iloc[-1].copy()
    table[5], table[6] = 900.0, table[6] * 30
    add(sqlite_store, table)
    pausing.take_out(sqlite_store, "n6", "paused", "on the bench", end_of(table), START)
    prepared(sqlite_store, table)
    surface = interpolation.surface(sqlite_store, hour_s)
    assert surface.nodes == 14 and surface.pm25.max() < 1.2 * truth.max()


def test_a_month_is_learned_again_only_when_it_has_changed(sqlite_store, monkeypatch):
    learned = []
    monkeypatch.setattr(months, "learn", lambda *given: learned.append(1) or learn(*given))
    table = readings(34, side=2)
    for hours, count in [(-60, 2), (-59, 2), (None, 3)]:
        prepared(sqlite_store, table.iloc[:hours], where=places(2))
        assert len(learned) == count
    with sqlite_store.write() as db:
        nodes.update(db, {nodes.keys(db)["n0"]: {"latitude": 0.1}})
    interpolation.refit(sqlite_store, end_of(table))
    assert len(learned) == 5


def test_the_command_estimates_every_stored_hour(store, hub, tmp_path):
    table = readings(3).set_axis(START + 30 * DAY + HOUR * np.arange(72))  # Into a second month.
    table.iloc[10], table.iloc[20, 1:] = np.nan, np.nan
    add(store, table.drop(columns=5))
    sites, out = tmp_path / "sites.csv", tmp_path / "out.csv"
    sites.write_text('site,latitude,longitude\n"=Nantes, nan",0.009,0.009\nfar,40,40\n')
    hub("estimate", "--sites", sites, "--out", out, "--store", store.location)
    answer = pd.read_csv(out, parse_dates=["time"]).set_index("site")
    assert list(answer) == ["time", "pm25", "pm25_low", "pm25_high", "flags"]
    near, truth = answer.loc["'=Nantes, nan"], table[5].drop(table.index[10])
    assert [each.timestamp() for each in near["time"]] == table.dropna(how="all").index.tolist()
    assert near["pm25"].notna().all() and answer.loc["far", "pm25"].isna().all()
    assert np.nanmedian(np.abs(near["pm25"].to_numpy() / truth - 1)) < 0.08

    later = "--from", "2030-01-01"
    with pytest.raises(SystemExit, match="no hours in that period"):
        hub("estimate", "--sites", sites, "--out", out, "--store", store.location, *later)
    sites.write_text("site,latitude,longitude\nschool,,\n")
    with pytest.raises(SystemExit, match="gives no place for 'school'"):
        hub("estimate", "--sites", sites, "--out", out, "--store", store.location)
