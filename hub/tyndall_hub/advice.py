"""What people should do in air of each kind, in English. `Language.gettext` translates each text.

It is our wording of what the US EPA and the European Environment Agency advise for particles, and
AirNow for schools. The other indices borrow from it. When to close the windows is our own choice.
"""

from typing import NamedTuple

from tyndall_hub.languages import N_

SENSITIVE_PEOPLE = N_(
    "Sensitive people are children, older or pregnant people, and anyone with heart or lung "
    "disease."
)


class Advice(NamedTuple):
    everyone: str
    sensitive: str
    windows: str


_AS_USUAL = N_("Be outdoors as usual.")
_NO_CARE = N_("No need for any special care.")
_WITH_SYMPTOMS = N_(
    "If your eyes or throat are sore or you cough, cut down on hard exercise outdoors."
)
_SHORT_AND_LIGHT = N_("Keep outdoor activity short and light, and have your medicine at hand.")
_MOVE_INDOORS = N_("Avoid long or hard activity outdoors. Move it indoors, or put it off.")
_AVOID = N_("Avoid all physical activity outdoors.")

_OPEN = N_("Open them as you like.")
_BRIEFLY = N_("Open them only briefly, to air the rooms.")
_CLOSE = N_("Keep them closed, unless it gets too hot indoors.")
_CLOSE_AND_FILTER = N_(
    "Keep them closed, and run an air cleaner if you have one. If it gets too hot indoors, go "
    "somewhere cool."
)

CLEAN = Advice(N_("It is a good time to be outdoors."), _NO_CARE, _OPEN)
FAIR = Advice(_AS_USUAL, _NO_CARE, _OPEN)
ACCEPTABLE = Advice(
    _AS_USUAL, N_("If particles easily affect you, keep hard exercise outdoors short."), _OPEN
)
WATCH_SYMPTOMS = Advice(
    _AS_USUAL, N_("If you notice symptoms, cut down on hard exercise outdoors."), _BRIEFLY
)
SENSITIVE_AT_RISK = Advice(
    N_("Most people can be outdoors as usual. Ease off if you cough or feel short of breath."),
    _SHORT_AND_LIGHT,
    _CLOSE,
)
EASE_OFF = Advice(_WITH_SYMPTOMS, _SHORT_AND_LIGHT, _CLOSE)
ALL_AT_RISK = Advice(
    N_("Keep outdoor activity short and light, and take more breaks."), _MOVE_INDOORS, _CLOSE
)
STAY_IN = Advice(_MOVE_INDOORS, _AVOID, _CLOSE_AND_FILTER)
EMERGENCY = Advice(
    _AVOID, N_("Stay indoors and rest, in filtered air if you can."), _CLOSE_AND_FILTER
)

# For each category of the US AQI, from good to hazardous.
FOR_SCHOOLS = (
    N_("Break times and sport can go ahead outdoors."),
    N_("Break times and sport can go ahead. Watch pupils who are unusually sensitive."),
    N_(
        "Break times and PE can go ahead. In long practices, rest more and ease off. Pupils with "
        "asthma should follow their plans and carry their relievers."
    ),
    N_(
        "Ease off in all outdoor activity, and move long or hard exercise indoors or put it off. "
        "Pupils with asthma should follow their plans and carry their relievers."
    ),
    N_("Hold break times and sport indoors, or put them off."),
    N_("Keep everyone indoors, and keep activity light."),
)
