"""One module for each make or service. A kind's first route whose `needs` are met is taken."""

from tyndall_hub.sources.kinds import (
    airgradient,
    airnow,
    field_map,
    openaq,
    purpleair,
    sensor_community,
)
from tyndall_hub.sources.source import Source

ROUTES: tuple[type[Source], ...] = (
    purpleair.Local,
    purpleair.Push,
    purpleair.Api,
    airgradient.Local,
    airgradient.Api,
    airgradient.Mqtt,
    sensor_community.Push,
    sensor_community.Api,
    field_map.FieldMap,
    openaq.Stations,
    airnow.Stations,
)
