"""How large an experiment may be, and how long the centre bears with one."""

from datetime import timedelta

MOST_FILE_BYTES = 64_000
MOST_PATHS = 16
MOST_VARIANTS = 64
MOST_REPEATS = 100
MOST_RUNS = 1000
MOST_SLOTS_S = 12 * 3600
MOST_BYTES = 20 * 10**12
MOST_UNDER_WAY = 4

MOST_TRIES = 3  # of one run
RESULT_WAIT_S = 45
LONGEST_PAUSE_S = 3600
LONGEST_LIFE = timedelta(days=3)

KEEP = timedelta(days=400)
MOST_KEPT = 1000
