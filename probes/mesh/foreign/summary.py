"""What a preview says about translated files."""

from collections import Counter
from typing import Any

from probes.mesh.foreign.translate import Translated
from probes.mesh.foreign.translation import Translation
from probes.text import plural


def summary(made: Translated) -> list[str]:
    if made.translation is None:
        return []
    if made.reading is None:
        return ["These files name no hosts, so no pair will run. Give them with the template that they are for"]
    mesh = made.reading.mesh
    runs = Counter(
        "agents" if mesh.runner(test.kind, source, dest) else mesh.is_measured(test.kind, source, dest)
        for test in mesh.tests.values()
        for source, dest, _ in mesh.paths(test)
    )
    lines = [
        f"{plural(runs['agents'] + runs[True], 'pair')} will run: {runs['agents']:,} by Meshglass agents, "
        f"and {runs[True]:,} by perfSONAR hosts, which must send their results here"
    ]
    if idle := [task for task in made.translation.tasks if task.pairs and not task.tests]:
        lines.append(f"{plural(sum(len(task.pairs) for task in idle), 'pair')} of {plural(len(idle), 'task')} will not")
    if names := [one["name"] for one in made.translation.channels]:
        lines.append(f"{plural(len(names), 'mail channel')} will be added, switched off: {', '.join(names)}")
    return lines


def tasks_as_data(translation: Translation | None, tests: dict[str, Any]) -> dict[str, Any]:
    """A template's tasks, with their own names and pairs, in place of the tests that stand for them."""
    tasks = translation.tasks if translation else []
    ours = {name for task in tasks for name in task.tests}
    return {name: test for name, test in tests.items() if name not in ours} | {
        task.name: {
            "kind": task.kind or task.type,
            "every_s": next((tests[name]["every_s"] for name in task.tests if name in tests), None),
            "pairs": task.pairs,
            "tests": task.tests,
        }
        for task in tasks
    }
