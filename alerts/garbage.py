"""Python's garbage collector, around passes over a large mesh."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A pass makes millions of containers that live until it ends, and the collector would walk them many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
