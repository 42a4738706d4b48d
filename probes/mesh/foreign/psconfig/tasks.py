"""A template's tasks, as our tests."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from probes.addresses import canonical
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.foreign.node import Node
from probes.mesh.foreign.psconfig import specs
from probes.mesh.foreign.psconfig.hosts import Hosts
from probes.mesh.foreign.psconfig.pairs import Groups, Pair
from probes.mesh.foreign.psconfig.shapes import as_keys
from probes.mesh.foreign.psconfig.template import UNSHOWN, Group, Template, shown
from probes.mesh.foreign.psconfig.variables import Text, Variables
from probes.mesh.foreign.translation import Entry, Task, Translation
from probes.mesh.testreader import MAX_PAIRS, MAX_TESTS
from probes.text import one_line, plural

MAX_TASKS, _MOST_EXPANSIONS = 2000, 5_000_000

_Settings = tuple[tuple[str, Any], ...]
_Ways = dict[tuple[str, str], None]  # our hosts, the way that the data flows


class Tasks:
    def __init__(self, template: Template, into: Translation) -> None:
        self._template, self._into = template, into
        self._groups, self._hosts = Groups(template), Hosts(template, into)
        self._expansions = 0
        self._made: list[tuple[Entry, str]] = []

    def add_all(self) -> None:
        nodes = self._template.sections["tasks"]
        self._check_size(nodes)
        self._hosts.add_addresses()
        tasks = [self._add(name, node) for name, node in nodes.items()]
        if not any(task.pairs for task in tasks):
            names = ", ".join(one_line(name, 100) for name in list(nodes)[:20]) + (", ..." if len(nodes) > 20 else "")
            problem = (
                f"no pair can run in {names}. A pair needs a task and two addresses that are not disabled, "
                "and one end that is not no-agent, by itself or through its host"
            )
            empty = f"there are no tasks. {self._template.include_hint}".rstrip(". ")
            self._template.top["tasks"].fail(problem if nodes else empty, "no_runnable_pairs")

    def _group(self, task: Node) -> Group:
        return self._template.groups[task["group"].text()]

    def _check_size(self, nodes: dict[str, Node]) -> None:
        if len(self._into.tasks) + len(nodes) > MAX_TASKS:
            self._template.top["tasks"].fail(f"there are more than the limit of {MAX_TASKS:,} tasks", "too_large")
        total = sum(len(task.pairs) for task in self._into.tasks)
        sizes: dict[Group, int] = {}
        for task in (task for task in nodes.values() if not task["disabled"].flag()):
            if (group := self._group(task)) not in sizes:
                sizes[group] = self._groups.most_pairs(group)
            if (total := total + sizes[group]) > MAX_PAIRS:
                problem = f"its group has up to {sizes[group]:,} pairs, which takes the mesh past the limit"
                task.fail(f"{problem} of {MAX_PAIRS:,} pairs", "too_large")

    def _add(self, name: str, node: Node) -> Task:
        group, test = self._group(node), self._template.find("tests", node["test"])
        pairs = [] if node["disabled"].flag() else self._groups.pairs(group)
        taken = {task.name for task in self._into.tasks}
        task = Task(
            name=name if name.isprintable() and name not in taken else as_name(name, taken),
            type=as_label(test["type"].text()),
            kind=specs.KINDS.get(test["type"].text()),
            pairs=list(dict.fromkeys(tuple([end.address for end in pair]) for pair in pairs)),
            template_title=as_label(self._template.title),
            display_name=as_label(shown(node, "display-name")) or None,
            unidirectional=group.unidirectional,
            archivers=[self._template.find("archives", one)["archiver"].text("") for one in node["archives"].items()],
            written={"task": node.value, "test": test.value, "group": group.node.value},
        )
        self._into.tasks.append(task)
        if name in taken:
            node.note(f"another template has a task of this name, so this one is named '{task.name}'")
        if node["disabled"].flag():
            node["disabled"].note("this task is disabled, so it has no pairs")
        elif not pairs:
            node.note("this task has no pairs: each is excluded or disabled, lacks its label, or has no agent at all")
        elif task.kind is None:
            node.note(f"Meshglass has no '{task.type}' test, so this task is not run or shown")
        else:
            try:
                self._add_tests(task, node, test, pairs)
            except specs.CannotRunError as error:
                node.note(f"this task is not run or shown: {error}")
        return task

    def _add_tests(self, task: Task, node: Node, test: Node, pairs: list[Pair]) -> None:
        schedule = self._template.find("schedules", node["schedule"]) if node["schedule"] else node["schedule"]
        if (scheduled_by := node["scheduled-by"].value or 0) not in range(len(pairs[0])):
            node["scheduled-by"].fail(f"{node['scheduled-by'].shown} is not an end of this task's group")
        scope = {"task": node.value, "test": test.value, "schedule": schedule.value}
        variables = Variables(len(pairs[0]), int(scheduled_by), scope)
        label = self._read_reference(task, node["reference"], variables, pairs)
        every_s = specs.read_repeat(node, schedule, task.type)
        tool = specs.read_tool(node["tools"], specs.KINDS[task.type])
        by_settings: dict[_Settings, _Ways] = defaultdict(dict)
        for (values, url), ways in self._variants(task.type, node, test["spec"], variables, pairs).items():
            spec = replace(test["spec"], value=dict(values))
            settings = specs.read_settings(task.type, spec, every_s, tool) | dict(url)
            by_settings[tuple(settings.items())] |= (
                {way[::-1]: None for way in ways} if spec["reverse"].flag() else ways
            )
        self._set_sides(task, self._group(node), pairs, [way for ways in by_settings.values() for way in ways])
        for written, ways in by_settings.items():
            self._add_test(task, node, {key: value for key, value in (*written, ("label", label)) if value}, ways)
        if len(task.tests) > 1:
            node.note(f"its spec differs from pair to pair, so it becomes {len(task.tests)} tests")

    def _compile(self, node: Node, variables: Variables, pairs: list[Pair]) -> Text | None:
        text = variables.compile(node)
        self._expansions += text.cost * len(pairs) if text else 0
        if self._expansions > _MOST_EXPANSIONS:
            node.fail(f"this takes the template past the limit of {_MOST_EXPANSIONS:,} variables x pairs", "too_large")
        return text

    def _read_reference(self, task: Task, reference: Node, variables: Variables, pairs: list[Pair]) -> str | None:
        """Sets the task's dashboards, and gives its display-task-name."""

        def word(node: Node) -> str:
            text = self._compile(node, variables, pairs) if isinstance(node.value, str) else None
            words = {str(text.expand(pair)) for pair in (pairs if text.cost else pairs[:1])} if text else set()
            if len(words) > 1:
                node.note("this differs from pair to pair, so it is not used")
            return as_label(words.pop()) if len(words) == 1 else ""

        if not isinstance(reference.value, dict):
            if reference:
                reference.note(UNSHOWN)
            return None
        used = ("display-task-name", "display-task-group")
        reference.note_keys([key for key in reference.value if key not in used], UNSHOWN)
        groups = reference["display-task-group"]
        names = map(word, groups.items() if isinstance(groups.value, list) else [groups])
        task.dashboards = list(dict.fromkeys(filter(None, names)))
        return word(reference["display-task-name"]) or None

    def _variants(
        self, test_type: str, task: Node, spec: Node, variables: Variables, pairs: list[Pair]
    ) -> dict[tuple[_Settings, _Settings], _Ways]:
        """The pairs for each form that the spec, and its URL, take once expanded."""
        near, far = (spec[key] for key in specs.end_keys(test_type))
        texts = {key: self._compile(spec[key], variables, pairs) for key in specs.setting_keys(test_type, spec)}
        for key in texts:
            if isinstance(spec[key].value, dict | list):
                spec[key].fail(f"expected a single value, not {spec[key].shown}")
        fixed = tuple((key, text.expand(pairs[0])) for key, text in texts.items() if text and not text.cost)
        varying = [(key, text.expand) for key, text in texts.items() if text and text.cost]
        if test_type == "dns" and not far:
            raise specs.CannotRunError("it names no `nameserver`, and a Meshglass test needs a far end")
        far.text()
        near_text, far_text = (self._compile(end, variables, pairs) for end in (near, far))
        if not near_text or not far_text:
            raise specs.CannotRunError("its ends cannot be worked out")
        variants: dict[tuple[_Settings, _Settings], _Ways] = defaultdict(dict)
        urls: dict[Any, tuple[str, _Settings]] = {}
        looped = 0
        for pair in pairs:
            target = far_text.expand(pair)
            url: _Settings = ()
            if test_type == "http":
                if target not in urls:
                    server, parts = specs.split_url(replace(far, value=target))
                    urls[target] = server, tuple(parts.items())
                target, url = urls[target]
            source = self._host(near, near_text.expand(pair) or "localhost", pair, variables)
            dest = self._host(far, target, pair, variables, far=True)
            if source == dest:
                looped += 1
                continue
            values = fixed + tuple([(key, found) for key, expand in varying if (found := expand(pair)) != ""])
            variants[values, url][source, dest] = None
            if len(variants) > MAX_TESTS:
                spec.fail(
                    f"this differs between so many pairs that it passes the limit of {MAX_TESTS} tests", "too_large"
                )
        if looped:
            task.note(f"Meshglass does not test a host against itself, which leaves out {plural(looped, 'pair')}")
        return variants

    def _host(self, key: Node, address: Any, pair: Pair, variables: Variables, *, far: bool = False) -> str:
        """Two ends may share an address, so the end that the key usually means is tried first."""
        for end in pair[::-1] if far else pair:
            if end.address == address:
                return self._hosts.of(end)
        if address == "localhost":
            return self._hosts.of(variables.runner(pair))
        written = replace(key, value=address)
        same = (end for end in pair if canonical(end.address) == canonical(written.text()))
        return self._hosts.of(found) if (found := next(same, None)) else self._hosts.at(written)

    def _set_sides(self, task: Task, group: Group, pairs: list[Pair], ways: list[tuple[str, str]]) -> None:
        sources, dests = ([*dict.fromkeys(way[end] for way in ways)] for end in (0, 1))
        task.rows, task.columns = sources, dests
        used = {*sources, *dests}
        ends = [
            end for end in dict.fromkeys(end for pair in pairs for end in pair) if self._hosts.names.get(end) in used
        ]
        if group.type == "list" or group.unidirectional or len({self._hosts.names[end] for end in ends}) < len(used):
            return
        sides = []
        for members in self._groups.sides(group):
            place = {end: number for number, (_, end) in reversed(list(enumerate(members)))}
            found = sorted((place[end.parent], self._hosts.names[end]) for end in ends if end.parent in place)
            sides.append([*dict.fromkeys(name for _, name in found)])
        task.rows, task.columns = sides[0], sides[-1]

    def _add_test(self, task: Task, node: Node, settings: Entry, ways: _Ways) -> None:
        wanted = {int(settings["ip_version"])} if "ip_version" in settings else {4, 6}
        families = {name: self._hosts.families(name) & wanted for name in {name for way in ways for name in way}}
        if not any(families[source] & families[dest] for source, dest in ways):
            node.note(f"{plural(len(ways), 'pair')} cannot run, since the ends do not both have the right IP version")
            return
        self._hosts.keep_on_loopback(ways, families, node)
        entry = settings | as_keys(
            ways, *([name for name in side if name in families] for side in (task.rows, task.columns))
        )
        # Tasks that differ only in who starts them measure the same thing, and their results cannot be told apart.
        origin = {key: value for key, value in node.value.items() if key not in ("scheduled-by", "_meta")}
        twin = next((name for made, name in self._made if made == origin and self._into.tests[name] == entry), None)
        if twin:
            node.note(f"this measures just what '{twin}' does, so they are one test")
            task.tests.append(twin)
            return
        if len(self._into.tests) >= MAX_TESTS:
            node.fail(f"this takes the mesh past the limit of {MAX_TESTS} tests", "too_large")
        task.tests.append(name := as_name(task.name, self._into.tests))
        self._into.tests[name] = entry
        self._made.append((origin, name))
