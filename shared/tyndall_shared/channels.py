"""The measured quantities, by the names they have in tables, messages and model files."""

MASS = ("pm1", "pm25", "pm4", "pm10")
COUNTS = ("n05", "n1", "n25", "n4", "n10")
CLIMATE = ("temperature", "humidity")

# In the order in which an SPS30 sends them.
PARTICLES = (*MASS, *COUNTS, "typical_size")
CHANNELS = (*PARTICLES, *CLIMATE)

UNITS = {
    **dict.fromkeys(MASS, "µg/m³"),
    **dict.fromkeys(COUNTS, "/cm³"),
    "typical_size": "µm",
    "temperature": "°C",
    "humidity": "%",
}

# Water uptake diverges towards 100 %, so no correction can be trusted past this [%].
SATURATED_HUMIDITY = 95.0
