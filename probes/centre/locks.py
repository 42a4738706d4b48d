"""PostgreSQL advisory locks, each held until the transaction ends."""

from enum import IntEnum

from django.db import connection


class Lock(IntEnum):
    MESH = 0x4D470001  # shared by whatever relies on the mesh in force; exclusive to apply
    BOOKING = 0x4D470002
    ROLLUP = 0x4D470003
    TRANSITIONS = 0x4D470004  # so that they commit in the order of their ids, and can be followed by id
    INCIDENTS = 0x4D470005
    DELIVERY = 0x4D470006
    DIAGNOSIS = 0x4D470007
    CONFIRMING = 0x4D470010
    ESMOND_METADATA = 0x4D470060
    EXPERIMENTS = 0x4D470020
    UNMATCHED = 0x4D470040
    READINGS = 0x4D470070  # for one router at a time


def hold(lock: Lock, *, shared: bool = False) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({lock:d})")


def hold_for(lock: Lock, name: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_xact_lock({lock:d}, hashtext(%s))", [name])


def try_to_hold(lock: Lock) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_xact_lock({lock:d})")
        return bool(cursor.fetchall()[0][0])
