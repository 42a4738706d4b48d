"""What was sent and what came back, into one result."""

from msgspec.structs import replace

from probes.owamp import clock, records, wire
from probes.owamp.receiver import without_overflow
from probes.owamp.summary import summarise
from probes.results import Result
from probes.twamp.wire import Reflection

_MAX_COPIES = 4


class Tally:
    def __init__(self, timeout: int) -> None:
        self._timeout = timeout
        self._stamps: dict[int, int] = {}
        self._copies: dict[int, int] = {}
        self._records: list[wire.Record] = []
        self._return_ttl = 0
        self._bad_stamps = False

    @property
    def complete(self) -> bool:
        return len(self._copies) == len(self._stamps)

    def sent(self, number: int, stamp: int) -> None:
        self._stamps[number] = stamp

    def received(self, data: bytes, arrival: int, ttl: int) -> None:
        if (answer := Reflection.unpack(data)) is None:
            return
        number = answer.sender_number
        stamp, copies = self._stamps.get(number), self._copies.get(number, 0)
        if stamp is None or stamp & clock.WIRE_MASK != answer.sender_stamp:
            return  # a stray from some other test
        if arrival - stamp > self._timeout or copies >= _MAX_COPIES:
            return
        if not 0 <= (held := answer.held) <= arrival - stamp:
            held, self._bad_stamps = 0, True
        self._copies[number], self._return_ttl = copies + 1, ttl
        times = (stamp & clock.WIRE_MASK, arrival - held & clock.WIRE_MASK)
        self._records.append((number, clock.UNKNOWN_ERROR, clock.UNKNOWN_ERROR, *times, answer.sender_ttl))

    def result(self, unsent: int = 0, overflowed: int = 0) -> Result:
        missing = [number for number in self._stamps if number not in self._copies]
        lost = without_overflow(missing, overflowed)
        packets = records.of([*self._records, *((number, 0, 0, 0, 0, 0) for number in lost)])
        result = summarise(packets, unsent + len(missing) - len(lost))
        return replace(
            result,
            kind="rtt",
            histogram=None,
            clock_trusted=None,  # each difference is read from one clock
            hops=None if result.hops == 255 else result.hops,  # the reflector left the TTL out
            # A reflector that starts its answers at 64 or 128 would seem far away.
            return_hops=255 - self._return_ttl if self._return_ttl > 128 else None,
            warning="the reflector's timestamps are unusable, so its own delay is included"
            if self._bad_stamps
            else None,
        )
