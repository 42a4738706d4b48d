"""TWAMP never says how fast a test will be, so its packets are metered as they come."""

from probes.owamp import udp
from probes.twamp.wire import REFLECTED

_BURST_S = 2
_LEAST_BURST = 20  # packets: at a few a second, random gaps bunch up by more than two seconds' worth


class Allowance:
    """Token buckets for packets and for bits."""

    def __init__(self, packets_per_s: float, bits_per_s: float) -> None:
        self.packets_per_s, self.bits_per_s = packets_per_s, bits_per_s
        self._packets = self._bits = self._when = 0.0  # what has been used and not yet earned back

    def take(self, size: int, now_s: float) -> bool:
        passed_s, self._when = max(0, now_s - self._when), now_s
        self._packets = max(0, self._packets - passed_s * self.packets_per_s)
        self._bits = max(0, self._bits - passed_s * self.bits_per_s)
        bits = (max(size, REFLECTED.size) + udp.HEADER_BYTES) * 8
        if self._packets + 1 > self.packets_per_s * _BURST_S:
            return False
        if self._bits + bits > max(self.bits_per_s * _BURST_S, bits * _LEAST_BURST):
            return False
        self._packets += 1
        self._bits += bits
        return True
