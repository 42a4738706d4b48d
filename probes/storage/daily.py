"""A figure for each series and day, over months or years, as the two sums whose ratio it is."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probes.storage.arrays import array_parameter, binary_cursor
from probes.storage.rollups import DAILY
from probes.storage.tables import THROUGHPUT

Figure = Literal[
    "delay", "loss", "least_loss", "reachability", "jitter", "reordering", "duplicates", "burstiness", "tcp", "any_rate"
]

# The body is large, and only a run with no count of retransmits needs it read.
_IS_TCP = "CASE WHEN retransmits IS NULL THEN body ->> 'protocol' IS DISTINCT FROM 'udp' ELSE true END"
# Figure -> its table, and for one row the part and the whole.
_SUMS: dict[Figure, tuple[str, str, str]] = {
    "delay": (DAILY, "d_median::float8 * timed", "timed"),
    "loss": (DAILY, "100.0::float8 * lost", "sent"),
    "least_loss": (DAILY, "100.0::float8 * greatest(lost, 1)", "sent"),  # none lost shows only that loss is below this
    "reachability": (DAILY, "100.0::float8 * answered", "probed"),
    "jitter": (DAILY, "ipdv_sum", "ipdv_results"),
    "reordering": (DAILY, "100.0::float8 * reordered", "sent - lost"),
    "duplicates": (DAILY, "100.0::float8 * duplicates", "sent - lost"),
    "burstiness": (DAILY, "100 * burst_again", "burst_lost"),
    "tcp": (THROUGHPUT.name, "bps / 1e6", f"({_IS_TCP})::int"),
    "any_rate": (THROUGHPUT.name, "bps / 1e6", "1"),
}
_RECORD = np.dtype([("series", ">i4"), ("day", ">i4"), ("part", ">f8"), ("whole", ">f8")])


def sums(figure: Figure, series: Sequence[int], start: date, end: date) -> NDArray[np.void]:
    """Records of `series`, `day` (0 is `start`), `part` and `whole`. A day may have several, which add up."""
    table, part, whole = _SUMS[figure]
    first, last = f"'{start} 00:00+00'::timestamptz", f"'{end} 00:00+00'::timestamptz"
    with binary_cursor() as cursor:
        # As one value, since the client takes longer over a row than the database does.
        cursor.execute(
            f"""SELECT string_agg(int4send(series_id) || int4send(floor(date_part('epoch', ts - {first}) / 86400)::int)
                                  || float8send({part}) || float8send({whole}), '')
                FROM {table} WHERE ts >= {first} AND ts < {last} AND {whole} > 0 AND series_id = ANY(%s::int[])""",
            [array_parameter(series, "int")],
        )
        return np.frombuffer(cursor.fetchall()[0][0] or b"", _RECORD)
