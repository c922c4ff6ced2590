"""What the names in a header mean, in the spellings and languages that agencies use.

Every pattern here is matched against `words(name)`.
"""

import re
import unicodedata
from functools import lru_cache

from tyndall_shared.channels import CHANNELS, CLIMATE, MASS
from tyndall_tables.readers.options import Stamp


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`PM<sub>2.5</sub>_hourlyMean` as `pm2 5 hourly mean`."""
    text = unicodedata.normalize("NFKD", re.sub(r"(?i)</?su[bp]>", "", name[:300]))
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return re.sub(r"[\W_]+", " ", text).strip()


def _any_word(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])")


_MASS = (
    r"(?:(?<![a-z])(?:mp|mc|pst)|pm|mass ?conc\w*|(?:particul|particle|partikel|feinstaub|staub"
    r"|polveri|fijn ?stof|dust|pyl)[a-z ]*?) ?"
)
_COUNT = r"(?:^n(?!01)|(?<![a-z])nc|numb(?:er)? ?conc\w*(?: pm)?) ?"
_SIZES = {"05": "0[ p]?5", "1": "0?1(?:[ p]0)?", "25": "2[ p]?5", "4": "4(?:[ p]0)?", "10": "10"}
# The first match wins, so counts come before the masses whose names they contain.
_CHANNELS = {
    **{f"n{size}": rf"{_COUNT}{spelt}(?!\d)" for size, spelt in _SIZES.items()},
    "pm25": rf"{_MASS}(?:2[ p]?5|02)(?!\d)|fine partic\w+|particules fines|^(?:88101|88502|6001)\b"
    "|초미세먼지|細懸浮微粒|细颗粒物|微小粒子状物質",
    **{f"pm{size}": rf"{_MASS}{_SIZES[size]}(?!\d)" for size in ("10", "1", "4")},
    "typical_size": r"typ(?:ical)? ?(?:part\w* ?)?size",
    "temperature": r"(?<![a-z])(?:air|amb\w*|luft)?te?mp(?:[cf]|erat\w+)?(?![a-z])"
    r"|^air t[cf]\b"
    r"|기온|温度|氣溫|気温|^(?:t|at|ta|t ?air|t ?amb)(?: (?:deg\w* ?)?o?[cfk]| sht\w+.*)?$",
    "humidity": r"humid\w*|(?<![a-z])(?:r ?h|hum|r ?hum|rel ?hum|humedad|umid\w+)(?![a-z])"
    r"|feucht\w*|wilgotnosc|습도|湿度|濕度|^(?:hr|ur)$",
}
_CHANNEL_PATTERNS = {channel: re.compile(pattern) for channel, pattern in _CHANNELS.items()}

DERIVED = re.compile(
    r"now ?cast|aqi|(?<![a-z])(?:ind(?:ex|ice|eks)|iqa|ica|imeca|psi|api|daily|day|24 ?h\w*"
    r"|(?<!\d)(?:[2-8]|12) ?(?:h|hrs?|hours?)|ma ?\d+)(?![a-z])|running|rolling|moving|gleitend"
    r"|glissant|movil|movel|media mobile|tages|giornalier|journali|diari[oa]|annual"
    "|지수|指数|24시간"
)
# A column about a channel that is not its value.
_STATISTIC = _any_word(
    r"(?<!\d )(?<!\d)min|minimum|max|maximum|std\w*|st ?dev|sd|sigma|var|counts?|cnt|num\w*|samples"
    r"|low|high|lower|upper|uncertainty|ratio|limit|units?|method|category|level name|coverage"
    r"|completeness|(?:non ?)?volatile|forecast|flow|coarse|cm ?3|dl|p?pcs|percentile|id"
)
_NOT_AMBIENT = _any_word(
    "dew ?(?:point)?|wet|feels|apparent|abs\\w*|specific|internal|int|inside|cpu|board|case|box|led"
    "|filter|flt|sample|soil|water|heat\\w*|cabinet|rack|shelter|battery|delta|aux|iads|opc"
)
# What else a device that is named for a channel reports: sensor.pm25_meter_battery, or a TEOM's
# "PM-2.5 reference MC", which is that of filtered air.
_OTHER_READING = re.compile(
    r"\|.* (?:t?voc|co2|no[x2]|battery|voltage|signal|rssi|linkquality|pressure|uptime"
    r"|(?:base|reference) mc|frequency|noise|load|dew point|(?:tube|cooler) temp)\b"
)
# PurpleAir's ALT is worked out from its counts.
CORRECTED = _any_word(r"corr|corrected|compensated|cal|calibrated|adjusted|adj|alt|epa")
HOUSING = _any_word("internal|int|inside|case|box")
REFERENCE = _any_word("ref(?! eq)|reference|referenz|referencia|riferimento")
OTHER_POLLUTANT = _any_word("no2|nox|o3|so2|co2?|nh3|tsp|ozone?|nitr\\w+|sul(?:ph|f)ur|carbon")

TIME = re.compile(
    r"(?!.*zone)(?:.*(?:(?<!up)(?<!vali)date|time|stamp|epoch|datum|zeit|fecha|horodat"
    r"|hh ?mm|yymm|ddmm"
    r"|일시|날짜|时间|時間|日期|日付|日時)"
    r"|(?:.* )?(?:data|dato|ora|tid|tijd|czas|utc|gmt|unix|ts|dt|at|when|period|start|begin|end"
    r"|from|to|inizio|debut)(?: |$)|t$)"
)
_TIME_PARTS = {
    "year": "year|y|yr|yyyy|yy|ano|anno|annee|jahr|年|년",
    "month": "month|m|mm|mon|mo|mes|mese|mois|monat|月|월",
    "day": "day|d|dd|dia|giorno|jour|tag|日|일",
    "hour": "hour|hr|hh|he|hora|ora|heure|stunde|uur|godzina|時|时|시",
    "minute": "minutes?|min|minuto|分",
    "second": "seconds?|sec|ss",
}
_START = re.compile(r"start|begin|anfang|inizio|inicio|debut|\b(?:from|von|van|fra|desde|da)\b")
_END = re.compile(r"end(?:ing|e|time|date)?\b|\b(?:to|until|bis|tot|til|fin|fine|hasta|stop|he)\b")
# When a row was stored or changed, as against measured.
BOOKKEEPING = re.compile("change|updat|modif|receiv|insert|export|upload|result|download|install")

VALUE = re.compile(
    r"(?:(?:param|sample|raw|hourly|mean|avg|average|mass|measured|measurement) ?)*"
    r"(?:values?|val|conc|concentra\w+|measurement|reading|result|mean|average|avg|state|wert"
    r"|messwert|valore?|valeur|waarde|wartosc|verdi)(?: numeric| ?hr)?(?: [uμm]g.*)?"
)
PARAMETER = (
    r"(?:id |air ?)?(?:param\w*|pollutant|variable|species|component\w*|komponente|schadstoff"
    r"|measurand|metric|quantity|field|entity|inquinante|polluant|magnitud|contaminante|poluente|測項)"
    r"(?: ?(?:name|code|id))?"
)
SITE = (
    r"(?:id |nom |air ?quality ?|monitoring )?(?:site|station|stations?code|location|sensore?"
    r"|device|node|monitor|instrument|serial|poc|sampling ?point|estacion|stazione"
    r"|messstelle|測站|측정소명|county|id|name|mac|imei|box|kit|aqsid|host|topic)"
    r"(?: ?(?:name|id|code|num|number|no|index|aqs|address))?"
)
COORDINATE = (
    r"(?:(?:gps|geo|site|station|sensor|location|position|coordinates) )?"
    r"(?:lat|lon|lng|long|latitud\w*|longitud\w*|breitengrad|langengrad|纬度|经度|위도|경도)"
    r"(?: deg\w*| [nsew])?|coord\w*|geometry|position|gps|lat ?lo?ng?"
)
ZONE = r"(?:local |site |station )?(?:time ?zone|tz|zeitzone|(?:utc|gmt|tz) ?offset)"
SERIAL_NUMBER = r"(?:sensor |device )?serial(?: ?(?:num|number|no))?|mac(?: address)?"
PERIOD = r"(?:sample )?duration|averag\w+ ?(?:time|period)|avg ?period|agg ?type"
UNIT_WORDS = r"(?:units?|einheit|unidad|unite|unita)(?: ?(?:of|de|di) ?\w+)?"
UNIT = rf"(?:\w+ )*{UNIT_WORDS}"
FLAG = _any_word(
    r"(?:system|gerate?|betriebs|mess)status|(?:system|device|instrument|operating) (?:state|mode)"
    r"|status|flags?|qc|qa|qa ?qc|(?:is ?|in)?valid\w*|gultig\w*|qualifiers?|errors?|alarms?|fault"
    r"|data quality|quality(?= (?:code|flag|control)|$)|stato|estado|statut"
)


@lru_cache(maxsize=4096)
def channel_in(name: str) -> str | None:
    """The channel that a name mentions, whatever it goes on to say about it."""
    if name.strip().casefold() in (*CHANNELS, "reference"):
        return name.strip().casefold()
    text = words(name)
    ends = {c: m.end() for c, pattern in _CHANNEL_PATTERNS.items() for m in pattern.finditer(text)}
    if name.startswith("sensor."):  # Home Assistant puts the device first: sensor.pm25_meter_pm10.
        return max(ends, key=ends.__getitem__, default=None)
    return next(iter(ends), None)


def _qualifiers(name: str) -> str:
    """What is left of a name without its channel."""
    pattern = _CHANNEL_PATTERNS.get(channel_in(name) or "")
    return pattern.sub("|", words(name), count=1) if pattern else words(name)


def is_derived(name: str) -> bool:
    """Whether this is a NowCast, an index or a mean over more than an hour."""
    return bool(DERIVED.search(_qualifiers(name)))


def channel_of(name: str) -> str | None:
    """The channel whose own readings a column of this name holds."""
    channel, rest = channel_in(name), _qualifiers(name)
    if channel is None or is_derived(name) or FLAG.search(rest) or _OTHER_READING.search(rest):
        return None
    if _STATISTIC.search(re.sub("cm ?3", "", rest) if channel.startswith("n") else rest):
        return None
    if channel in ("temperature", "humidity") and _NOT_AMBIENT.search(rest):
        return None
    if channel == "pm10" and re.search(r"\| ?2[ p]5", rest):  # PM10-2.5 is the coarse fraction.
        return None
    return channel


def subject_of(text: str) -> str | None:
    """What a title or a file's name says is measured. Too many names look like counts."""
    channel, gas = channel_in(text), OTHER_POLLUTANT.search(words(text))
    return channel if channel in (*MASS, *CLIMATE) else gas[0] if gas else None


def end_named(text: str) -> Stamp | None:
    """Which end of a period a name speaks of."""
    return "start" if _START.search(words(text)) else "end" if _END.search(words(text)) else None


def time_part(name: str) -> str | None:
    text = re.sub(r" (?:utc|gmt|lst|local|ending|beginning|start|end|of day|\d).*", "", words(name))
    return next((part for part, names in _TIME_PARTS.items() if re.fullmatch(names, text)), None)


@lru_cache(maxsize=4096)
def is_about_time(name: str) -> bool:
    return bool(TIME.match(words(name)) or time_part(name))
