"""Distances on Earth, and how long light takes over them."""

import math
from typing import NamedTuple

LIGHT_KM_PER_MS = 299.792
FIBRE_KM_PER_MS = 0.6 * LIGHT_KM_PER_MS

_EARTH_KM = 6371


class Place(NamedTuple):
    latitude: float
    longitude: float

    def km_to(self, other: "Place") -> float:
        here, there = math.radians(self.latitude), math.radians(other.latitude)
        across = math.cos(here) * math.cos(there) * math.cos(math.radians(self.longitude - other.longitude))
        return _EARTH_KM * math.acos(max(-1, min(1, math.sin(here) * math.sin(there) + across)))
