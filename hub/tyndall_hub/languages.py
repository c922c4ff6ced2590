"""The languages in which the hub speaks to residents. Each but English is one file in `locales/`.

Write `_ = language.gettext` and then `_("Text with %(name)s") % {...}`, so that Babel finds the
text. A text that is defined in one place and translated in another is marked with `N_`.
"""

import gettext
import io
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from pathlib import Path

from babel import Locale, dates
from babel.messages import mofile, pofile

from tyndall_shared.errors import TyndallError

ENGLISH = "en"
FOLDER = Path(__file__).parent / "locales"


def N_(message: str) -> str:  # noqa: N802  The name that gettext's tools look for.
    return message


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    locale: Locale
    translations: gettext.NullTranslations

    @property
    def name(self) -> str:
        """In the language itself."""
        return (self.locale.language_name or self.code).capitalize()

    def gettext(self, message: str) -> str:
        return self.translations.gettext(message) if message else ""

    def ngettext(self, singular: str, plural: str, count: int) -> str:
        return self.translations.ngettext(singular, plural, count)

    def time(self, when: datetime, skeleton: str = "MMMEdHm") -> str:
        """In the zone that `when` has. `skeleton` names CLDR's fields, as in yMMMd."""
        day, hour, minutes = skeleton.partition("H")
        return ", ".join(
            dates.format_skeleton(part, when, when.tzinfo, locale=self.locale)
            for part in (day, hour + minutes)
            if part
        )

    def date(self, day: date, skeleton: str = "yMMMd") -> str:
        return dates.format_skeleton(skeleton, day, locale=self.locale)


@cache
def codes() -> tuple[str, ...]:
    """Such as `es` or `pt-BR`."""
    return ENGLISH, *sorted(path.stem.replace("_", "-") for path in FOLDER.glob("*.po"))


@cache
def language(code: str) -> Language:
    if code not in codes():
        raise TyndallError(f"there is no language {code!r}: choose from {', '.join(codes())}")
    if code == ENGLISH:
        return Language(code, Locale("en", "GB"), gettext.NullTranslations())
    name, compiled = code.replace("-", "_"), io.BytesIO()
    with (FOLDER / f"{name}.po").open("rb") as file:
        mofile.write_mo(compiled, pofile.read_po(file))
    compiled.seek(0)
    return Language(code, Locale.parse(name), gettext.GNUTranslations(compiled))


def in_language(text: str | Mapping[str, str], *preferred: str) -> str:
    """A text from the settings, in the first of those languages that it has, or else in any."""
    if isinstance(text, str):
        return text
    return next(filter(None, map(text.get, (*preferred, *text))), "")
