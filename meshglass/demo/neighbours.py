"""An invented directory of other sites, so that the demo has far hosts to find."""

import json
from datetime import datetime

from dashboard.directory import sources
from dashboard.directory.listing import FORMAT_KEY, VERSION, read_listing

_CITIES = {
    "Chicago": (41.88, -87.63, "Physics"),
    "Seattle": (47.61, -122.33, "Climate"),
    "Montreal": (45.50, -73.57, "Physics"),
    "Santiago": (-33.45, -70.67, "Astronomy"),
    "Cape Town": (-33.92, 18.42, "Astronomy"),
    "Nairobi": (-1.29, 36.82, "Climate"),
    "Mumbai": (19.08, 72.88, "Physics"),
    "Tokyo": (35.68, 139.69, "Physics"),
    "Perth": (-31.95, 115.86, "Astronomy"),
    "Krakow": (50.06, 19.94, "Physics"),
    "Toulouse": (43.60, 1.44, "Climate"),
}


def import_directory(now: datetime) -> None:
    """Their addresses are reserved for documentation."""
    hosts = [
        {
            "name": f"{city.lower().replace(' ', '-')}.example.net",
            "ipv6": f"2001:db8:f000::{number}",
            "site": city,
            "location": [latitude, longitude],
            "communities": [community],
            "services": [{"kind": kind} for kind in ("owamp", "twamp", "iperf3")[: 1 + number % 3]],
            "hardware": {"speed_bps": 100e9 if community == "Physics" else 10e9, "mtu": 9000},
        }
        for number, (city, (latitude, longitude, community)) in enumerate(_CITIES.items(), 1)
    ]
    text = json.dumps({FORMAT_KEY: VERSION, "simulated": True, "hosts": hosts})
    sources.add("Demo neighbours", "", read_listing(text, "the demo's directory"), now)
