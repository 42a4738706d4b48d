"""One round of the fault harness. `python -m benchmarks.faults` is the whole of it."""

import pytest

from benchmarks.faults import checks, trial
from benchmarks.faults.schedule import rounds

pytestmark = pytest.mark.stack

# None of these needs a mount namespace or libfaketime.
KINDS = ["kill web", "kill worker", "kill postgres", "kill agent", "cut off", "lose replies"]


def test_nothing_is_lost_or_wrongly_green_when_centre_and_agents_break_together(tmp_path):
    faults = rounds(21, 40, KINDS, brief=True)[3]  # the first round that harms both
    assert {fault.kind for fault in faults} == set(KINDS)

    record = trial.run(tmp_path / "run", 0, [faults], print)

    verdicts = {check.__name__: check(record) for check in checks.CHECKS}
    assert {name: verdict.breaches for name, verdict in verdicts.items() if verdict.breaches} == {}
    assert all(verdicts[name].examined for name in ("stored_once", "rollups_equal_raw", "green_is_fresh", "no_overlap"))
    assert {one.generated for one in record.produced} == {True, False}
