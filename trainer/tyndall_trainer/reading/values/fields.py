"""All that bears on one series' values: its rows, its unit, and the flags that void them."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_trainer.reading.cells import Batch, Floats, Mask, among
from tyndall_trainer.reading.values.choice import Catalogue, Series
from tyndall_trainer.reading.values.numbers import PLAIN, NumberReader, listed_codes
from tyndall_trainer.reading.values.smoothing import is_running_mean
from tyndall_trainer.reading.values.survey import ROWS, Roles
from tyndall_trainer.reading.values.units import (
    FOREIGN,
    OWN,
    POSSIBLE,
    Quantity,
    conversion,
    unit_in,
)
from tyndall_trainer.reading.values.validity import bad_codes
from tyndall_trainer.reading.vocabulary import FLAG, UNIT, channel_in, is_derived, words
from tyndall_trainer.reading.wording import listed, quoted

NEGATIVE_CODES = (-9.9, -9.99, -9.999, -99, -99.9, -999, -999.9, -9999)
# Fog and smoke reach these too, but not without readings near them.
POSITIVE_CODES = (985, 995, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 65535, 99999, 999999)
GIVEN_UNITS = {"ug/m3": "µg/m³", "mg/m3": "mg/m³", "C": "°C", "F": "°F", "K": "K"}
GENERAL_WORDS = re.compile(r"\b(?:data|value|code|quality|control|is|of|param|measure\w*|\d+)\b")


@dataclass(frozen=True)
class Rule:
    """Rows whose `column` holds one of `texts`."""

    column: int
    texts: frozenset[str]

    def applies(self, batch: Batch) -> Mask:
        return among(batch[self.column], self.texts)


@dataclass
class Field:
    series: Series
    numbers: NumberReader
    unit_ground: str
    rows: tuple[Rule, ...]  # Which rows are this series'.
    voids: dict[str, Rule]  # By the reason to give.
    row_units: dict[str, Rule]
    codes: list[float]
    lone_codes: list[float]
    site: str
    unvouched: bool  # Neither the source nor the user says that its values are hourly.
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def columns(self) -> list[int]:
        rules = (*self.rows, *self.voids.values(), *self.row_units.values())
        return [self.series.column, *(rule.column for rule in rules)]

    def read(self, batch: Batch) -> Floats:
        """Values in Tyndall's unit, NaN where there is none that can be trusted."""
        others = self.numbers.others.total()
        values = self.numbers.read(batch[self.series.column])
        others = self.numbers.others.total() - others
        self.dropped["not a number"] += others
        self.dropped["with no value"] += int(np.isnan(values).sum()) - others

        def void(rows: Mask, reason: str) -> None:
            self.dropped[reason] += int((rows & ~np.isnan(values)).sum())
            values[rows] = np.nan

        for reason, rule in self.voids.items():
            void(rule.applies(batch), reason)
        for code in [*self.codes, *_lone(values, self.lone_codes)]:
            if (coded := values == code).any():
                void(coded, f"with the code {code:g}")
        written = values.copy()
        factor, offset = conversion(self.numbers.unit)
        values[:] = written * factor + offset
        for unit, rule in self.row_units.items():
            (factor, offset), rows = conversion(unit), rule.applies(batch)
            values[rows] = written[rows] * factor + offset
        lowest, highest = POSSIBLE[self.numbers.quantity]
        void((values < lowest) | (values > highest), "with an impossible value")
        return values

    def check(self, values: "pd.Series[float]") -> None:
        """Refuse a column that is largely not numbers, or is plainly not in the unit assumed."""
        self.numbers.check()
        if self.unvouched and is_running_mean(values):
            raise TyndallError(
                f"{self.numbers.name} behaves like a running 24-hour mean; if it does hold hourly "
                f"values, name it with {self.numbers.options.flag('column')}"
            )
        impossible = self.dropped["with an impossible value"]
        if self.unit_ground != "assumed" or len(values) + impossible < 3:
            return
        name, quantity, flag = self.numbers.name, self.numbers.quantity, self.numbers.options.flag
        if quantity == "mass" and 0 < values.quantile(0.9) < 0.5 and values.max() < 1.5:
            raise TyndallError(
                f"{name} has no unit, and is low enough to be mg/m³; give {flag('unit')}"
            )
        if quantity == "temperature" and (impossible > len(values) or values.median() > 45):
            raise TyndallError(
                f"{name} has no unit, and is too high for °C; give {flag('temperature_unit')}"
            )
        if quantity == "humidity" and values.max() <= 1:
            raise TyndallError(f"{name} is never above 1, so it is no humidity in %")


def _lone(values: Floats, codes: list[float]) -> list[float]:
    high = values[values > 700]
    near = [(code, (np.abs(high / code - 1) < 0.25) & ~np.isin(high, codes)) for code in codes]
    return [code for code, others in near if (high == code).sum() > others.sum()]


def describe(
    series: Series, quantity: Quantity, offer: Catalogue, roles: Roles, kinds: pd.DataFrame
) -> Field:
    source, options, names = offer.source, offer.options, offer.grid.header.names
    rows = []
    if series.parameter is not None and roles.parameter is not None:
        rows.append(Rule(roles.parameter, frozenset([series.parameter])))
    for column in roles.periods:
        periods = _of(kinds, rows)[column].unique()
        if not (short := frozenset(period for period in periods if not is_derived(period))):
            raise TyndallError(f"its values are means over {listed(periods)}, not over an hour")
        rows.append(Rule(column, short))
    rows += _site_rules(offer, roles, _of(kinds, rows))
    kinds = _of(kinds, rows)

    voids = {}
    flags = roles.flags if source.flags else _attached(series, roles.flags, offer, roles)
    for column in flags:
        codes = {str(code): int(n) for code, n in kinds.groupby(column)[ROWS].sum().items()}
        if bad := bad_codes(offer.grid.header.written[column], codes, source, options):
            voids[f"flagged {listed(sorted(bad))} in {quoted(names[column])}"] = Rule(column, bad)

    unit, ground, row_units = _unit(series, quantity, offer, roles, kinds)
    if unit == FOREIGN:
        raise TyndallError(f"{quoted(series.name)} is an index or a count, or in no unit of mass")
    if FOREIGN in row_units:
        voids["in no unit of mass"] = row_units.pop(FOREIGN)
    given = [float(code) for code in listed_codes(options.missing) if re.match(PLAIN, code)]
    negative = [code for code in NEGATIVE_CODES if quantity != "temperature" or code < -90]
    return Field(
        series,
        NumberReader(quoted(series.name), quantity, unit, options),
        ground,
        tuple(rows),
        voids,
        row_units,
        codes=[
            *given,
            *source.missing,
            *(code for code in negative if code < -90 or not source.own),
        ],
        lone_codes=[code for code in POSITIVE_CODES if code >= 9999 or not source.own],
        unvouched=quantity == "mass" and not (source.own or options.column),
        site=" ".join(text for column in roles.sites for text in kinds[column].unique()),
    )


def _of(kinds: pd.DataFrame, rules: list[Rule]) -> pd.DataFrame:
    for rule in rules:
        kinds = kinds[kinds[rule.column].isin(rule.texts)]
    return kinds


def _site_rules(offer: Catalogue, roles: Roles, kinds: pd.DataFrame) -> list[Rule]:
    flag, site = offer.options.flag("site"), offer.options.site
    sites = {column: [text for text in kinds[column].unique() if text] for column in roles.sites}
    every = [text for texts in sites.values() for text in texts]
    rules = []
    for wanted in [site] if site in every else listed_codes(site) if sites else []:
        fitting = [
            Rule(column, frozenset([text]))
            for column in sorted(sites, key=lambda column: -len(sites[column]))
            for text in sites[column]
            if words(text) == words(wanted or "")
        ]
        if not fitting or _of(kinds, [*rules, fitting[0]]).empty:
            raise TyndallError(f"no rows for {flag} {quoted(site)}; it has {listed(every)}")
        rules.append(fitting[0])
    kinds = _of(kinds, rules)
    for column in roles.sites:
        if len(left := [text for text in kinds[column].unique() if text]) > 1:
            raise TyndallError(
                f"it holds several sites or instruments: {quoted(offer.grid.header.names[column])} "
                f"is {listed(left)}; choose with {flag}{f' {site},NAME' if site else ''}"
            )
    return rules


def _attached(series: Series, columns: list[int], offer: Catalogue, roles: Roles) -> list[int]:
    """Those of some flag or unit columns that speak of this series."""
    written = offer.grid.header.written

    def subject(column: int) -> str:
        text = re.sub(r"\bunits?\b", "", FLAG.sub("", words(written[column])))
        return (
            ""
            if UNIT.fullmatch(words(written[column])) and " of " in words(written[column])
            else GENERAL_WORDS.sub("", text).strip()
        )

    own = channel_in(series.label)
    named = [
        column
        for column in columns
        if subject(column)
        and (
            subject(column) in (words(series.name), "pm", "sensor", "device", "instrument")
            or (own and channel_in(written[column]) == own)
        )
    ]
    general = [
        column for column in columns if not subject(column) and not channel_in(written[column])
    ]
    # A name that comes again after each measurement belongs to the one before it.
    stems = [GENERAL_WORDS.sub("", words(written[column])).strip() for column in general]
    if series.parameter is None and len(set(stems)) < len(stems):
        following = min((c for c in roles.measurements if c > series.column), default=len(written))
        general = [column for column in general if series.column < column < following]
    return named + general


def _unit(
    series: Series, quantity: Quantity, offer: Catalogue, roles: Roles, kinds: pd.DataFrame
) -> tuple[str, str, dict[str, Rule]]:
    """The unit, the ground for it, and the units of rows that state their own."""
    option = {"mass": "unit", "temperature": "temperature_unit"}.get(quantity)
    if option and (given := getattr(offer.options, option)):
        return GIVEN_UNITS[given], offer.options.flag(option), {}
    for column in _attached(series, roles.units + roles.flags * (quantity == "mass"), offer, roles):
        units = {text: unit_in(text, quantity) for text in kinds[column].unique()}
        stated = sorted({unit for unit in units.values() if unit}, key=lambda unit: unit == FOREIGN)
        if stated:
            rules = {
                u: Rule(column, frozenset(t for t in units if units[t] == u)) for u in stated[1:]
            }
            return stated[0], f"in {quoted(offer.grid.header.names[column])}", rules
    if unit := unit_in(series.label, quantity):
        return unit, "in the header", {}
    cells = [re.sub(r"^[-+\d.,]+", "", cell) for cell in offer.grid.sampled(series.column)[:20]]
    if (
        series.parameter is None
        and cells
        and (unit := unit_in(cells[0], quantity))
        and len(set(cells)) == 1
    ):
        return unit, "in the cells", {}
    if quantity == "mass":
        noted = {unit_in(text, quantity) for text in (*offer.grid.header.notes, series.group)}
        if len(noted := noted - {None, FOREIGN}) == 1:
            return str(noted.pop()), "in the title", {}
    return OWN[quantity], f"usual for {offer.source.name}" if offer.source.name else "assumed", {}
