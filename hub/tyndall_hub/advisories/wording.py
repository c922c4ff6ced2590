"""An advisory as people read it. What to do comes before a long list, which a service may cut."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from typing import NamedTuple

from tyndall_hub import advice, privacy, ratings
from tyndall_hub.advisories.rules import Rule
from tyndall_hub.languages import N_, Language, in_language
from tyndall_hub.store.advisories import AdvisoryKind, Message, SiteValue
from tyndall_hub.store.sites import Site

# More sites than this are counted in the title, and listed at the end.
MAX_NAMED = 3
TITLES = {
    AdvisoryKind.BAD: N_("Air quality warning for %(places)s"),
    AdvisoryKind.WORSE: N_("The air has got worse at %(places)s"),
    AdvisoryKind.CLEAR: N_("Air quality warning lifted for %(places)s"),
    AdvisoryKind.UNCONFIRMED: N_("The warning for %(places)s can no longer be confirmed"),
    AdvisoryKind.FORECAST: N_("Bad air is forecast for %(places)s"),
}
NO_ALL_CLEAR = N_(
    "This is not an all-clear. The sensor seems to have failed or is out of service, so the air "
    "may still be bad."
)


class Wording(NamedTuple):
    title: str
    # It includes the link.
    text: str
    link: str


def word(
    rule: Rule, message: Message, sites: Mapping[int, Site], language: Language, zone: tzinfo
) -> Wording:
    """The advice is that for the site with the worst air."""
    _ = language.gettext
    values = sorted(message.sites, key=lambda each: (-each.pm25, sites[each.site].name))
    worst, few = sites[values[0].site], len(values) <= MAX_NAMED
    places = _places([sites[each.site].name for each in values], language)
    title = _(TITLES[message.kind]) % {"places": places}
    if worst.simulated:
        title = _("Simulation: %(title)s") % {"title": title}
    has_page = len(values) == 1 and privacy.is_public(worst)
    link = rule.settings.link or (
        rule.web.link("site", id=worst.id) if has_page else rule.web.link()
    )

    lines = [
        _line(rule, sites[each.site].name, each, language, zone) for each in values[:MAX_NAMED]
    ]
    if not few:
        first_s = min((each.expected_s for each in values if each.expected_s), default=None)
        highest = _("Highest, at %(place)s") % {"place": worst.name}
        lines = [_line(rule, highest, values[0]._replace(expected_s=first_s), language, zone)]
    if message.kind == AdvisoryKind.UNCONFIRMED:
        lines = [_(NO_ALL_CLEAR)]
    others = [sites[key].name for key in message.still_in_force if key in sites]
    if message.kind in (AdvisoryKind.CLEAR, AdvisoryKind.UNCONFIRMED) and others:
        lines.append(
            _("The warning still holds for %(places)s.")
            % {"places": _places(sorted(others), language)}
        )
    paragraphs = ["\n".join(lines), _what_to_do(rule, message.kind, values[0].pm25, language), link]
    if not few:
        paragraphs.append(_by_category(rule, values, sites, language))
    return Wording(title, "\n\n".join(paragraphs), link)


def example(rule: Rule) -> Wording:
    """The warning for a made-up site that is just over the level, marked as a test."""
    _ = rule.language.gettext
    site = Site(0, "", _("Example Street"), None, None, False, "hidden", False, False)
    message = Message(rule.name, False, AdvisoryKind.BAD, 0, [SiteValue(0, rule.level + 1)])
    found = word(rule, message, {0: site}, rule.language, UTC)
    return found._replace(title=_("Only a test: %(title)s") % {"title": found.title})


def category_name(rule: Rule, pm25: float, language: Language) -> str:
    return language.gettext(rule.index.levels[rule.index.level_of(pm25)].name)


def _places(names: Sequence[str], language: Language) -> str:
    if len(names) <= MAX_NAMED:
        return ", ".join(names)
    text = language.ngettext("%(count)d place", "%(count)d places", len(names))
    return text % {"count": len(names)}


def _line(rule: Rule, place: str, value: SiteValue, language: Language, zone: tzinfo) -> str:
    _, category = language.gettext, category_name(rule, value.pm25, language)
    said = {"place": place, "pm25": round(value.pm25), "category": category}
    if value.expected_s is None:
        return _("%(place)s: PM2.5 is %(pm25)d µg/m³ (%(category)s).") % said
    said["time"] = language.time(datetime.fromtimestamp(value.expected_s, zone))
    return _("%(place)s: PM2.5 may reach %(pm25)d µg/m³ (%(category)s), from %(time)s on.") % said


def _by_category(
    rule: Rule, values: Sequence[SiteValue], sites: Mapping[int, Site], language: Language
) -> str:
    groups = groupby(values, lambda each: category_name(rule, each.pm25, language))
    return "\n".join(
        f"{name}: {', '.join(f'{sites[each.site].name} ({each.pm25:.0f})' for each in some)}"
        for name, some in groups
    )


def _what_to_do(rule: Rule, kind: AdvisoryKind, pm25: float, language: Language) -> str:
    _, words, codes = language.gettext, rule.settings.words, (language.code, rule.language.code)
    if kind == AdvisoryKind.UNCONFIRMED:
        if_bad = _what_to_do(rule, AdvisoryKind.BAD, pm25, language)
        return "\n".join([_("If you see or smell smoke:"), if_bad])
    if own := in_language(getattr(words, kind), *codes):
        return own
    usual = rule.index.levels[rule.index.level_of(pm25)].advice
    if rule.settings.audience == "schools":
        lines = [_(advice.FOR_SCHOOLS[ratings.US.level_of(pm25)])]
    else:
        lines = [
            _(usual.everyone),
            _("Sensitive people: %(advice)s") % {"advice": _(usual.sensitive)},
        ]
    lines.append(_("Windows: %(advice)s") % {"advice": _(usual.windows)})
    if kind == AdvisoryKind.FORECAST:
        lines.insert(0, _("If that happens:"))
    # What the programme asked for when the air turned bad still holds.
    if kind == AdvisoryKind.WORSE and (own := in_language(words.bad, *codes)):
        lines.insert(0, own)
    return "\n".join(lines)
