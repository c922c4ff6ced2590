"""The `[alerts]` table, and the `[[advisory]]` tables."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tyndall_hub.config.web import Text
from tyndall_shared.settings import Section


class AlertSettings(Section, frozen=True):
    silent_hours: Annotated[int, Meta(ge=1, le=72)] = 3
    # Apprise's URLs, one on each line. They hold secrets, so they are not in the settings.
    notify_file: Path | None = None


class AdvisoryWords(Section, frozen=True):
    """What the programme tells people to do, in each kind of message."""

    bad: Text = ""
    worse: Text = ""
    clear: Text = ""
    forecast: Text = ""


class AdvisorySettings(Section, frozen=True):
    # In µg/m³, or the name of a category of `web.index`.
    level: Annotated[float, Meta(gt=0, le=1000)] | str
    minutes: Annotated[int, Meta(ge=1, le=1440)] = 30
    notify_file: Path | None = None
    # By id. Without it, every outdoor site that is not hidden.
    sites: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    name: Annotated[str, Meta(pattern=r"\A[\w .-]{1,64}\Z")] | None = None
    audience: Literal["everyone", "schools"] = "everyone"
    words: AdvisoryWords = AdvisoryWords()
    language: str | None = None
    link: Annotated[str, Meta(pattern=r"\Ahttps?://\S+\Z")] | None = None
    # Also warn if the level is forecast within so many hours.
    forecast_hours: Annotated[int, Meta(ge=0, le=24)] = 0
    # Its readers may know of hidden sites. It then stays off the public pages.
    private: bool = False
