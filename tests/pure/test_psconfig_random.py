"""Random templates that mix pSConfig's rules, against a plain second reading of those rules."""

import ipaddress
import json
import random
from itertools import product

import pytest

from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.foreign.translation import ForeignError

NAMES = ["a", "b", "c", "all", "no", "1e3", "a:x", "A"]
LABELS, TAGS, MACHINES = ["x", "y"], ["core", "CORE", "edge"], ["h", "H", "k"]


class Maker(random.Random):
    def maybe(self, chance, key, value):
        return {key: value} if self.random() < chance else {}

    def flags(self):
        return self.maybe(0.2, "no-agent", self.random() < 0.7) | self.maybe(0.08, "disabled", self.random() < 0.6)

    def end(self):
        return {"address": f"192.0.2.{self.randint(1, 40)}"} | self.flags()

    def labels(self):
        return {"labels": {label: self.end() for label in LABELS if self.random() < 0.7}}

    def address(self):
        remotes = {name: self.choice([self.end(), self.flags()]) | self.labels() for name in self.sample(NAMES, 2)}
        held = {"tags": self.sample(TAGS, 1), "remote-addresses": remotes}
        return self.end() | self.labels() | held | self.maybe(0.5, "host", self.choice(MACHINES))

    def filter(self, classes, depth=2):
        inner = [self.filter(classes, depth - 1) for _ in range(self.randint(0, 2))] if depth else []
        return self.choice(
            [
                {"type": "tag", "tag": self.choice(TAGS)},
                {"type": "host"} | self.maybe(0.5, "tag", self.choice(TAGS)) | self.maybe(0.3, "no-agent", True),
                {"type": "netmask", "netmask": self.choice(["192.0.2.0/28", "192.0.2.0/27"])},
                {"type": "ip-version", "ip-version": self.choice([4, 6])},
                {"type": "address-class", "class": self.choice([*classes, "unknown"])},
                {"type": self.choice(["and", "or"]), "filters": inner},
                *({"type": "not", "filter": one} for one in inner),
            ]
        )

    def group(self, addresses):
        def side():
            chosen = [{"name": name} for name in self.choices(NAMES, k=self.randint(1, 6))]
            for one in chosen:
                if (label := self.choice(LABELS)) in addresses[one["name"]]["labels"]:
                    one |= self.maybe(0.2, "label", label)
            return [one | self.maybe(0.05, "disabled", True) for one in chosen] + [
                {"class": name} for name in "PQ" if self.random() < 0.25
            ]

        kind, one, other = self.choice(["mesh", "disjoint", "disjoint", "list"]), side(), side()
        group = {"type": kind} | self.maybe(0.3, "default-address-label", self.choice(LABELS))
        if kind == "disjoint":
            group |= {"a-addresses": one, "b-addresses": other} | self.maybe(0.4, "unidirectional", True)
        else:
            group["addresses"] = one
        if kind != "list":
            listed = [selector for selector in one + other if "disabled" not in selector]
            group["excludes"] = [
                {"local-address": local, "target-addresses": self.choices(listed, k=2)} for local in listed[::3]
            ]
            group |= self.maybe(0.5, "excludes-self", self.choice(["host", "address", "disabled"]))
        return group

    def template(self):
        addresses = {name: self.address() for name in NAMES}
        groups = {name: self.group(addresses) for name in ("g", "all", "G")}
        return {
            "addresses": addresses,
            "hosts": {name: self.flags() | {"tags": self.sample(TAGS, 1)} for name in MACHINES},
            "address-classes": {
                name: {"data-source": {"type": "current-config"}, "match-filter": self.filter(earlier)}
                | self.maybe(0.4, "exclude-filter", self.filter(earlier))
                for name, earlier in (("P", []), ("Q", ["P"]))
            },
            "groups": groups,
            "tests": {
                "two": {"type": "rtt", "spec": {"source": "{% address[0] %}", "dest": "{% address[1] %}"}},
                "one": {"type": "rtt", "spec": {"source": "{% address[0] %}", "dest": "198.51.100.1"}},
            },
            "tasks": {
                name: {"group": name, "test": "one" if group["type"] == "list" else "two"}
                | self.maybe(0.3 * (group["type"] != "list"), "scheduled-by", 1)
                | self.maybe(0.1, "disabled", True)
                for name, group in groups.items()
            },
        }


def in_class(template, name, address):
    found = template["address-classes"].get(name)
    return (
        found is not None
        and passes(template, found["match-filter"], address)
        and not ("exclude-filter" in found and passes(template, found["exclude-filter"], address))
    )


def passes(template, rule, address):
    host = template["hosts"].get(address.get("host"), {})
    host_tags, tag = [one.lower() for one in host.get("tags", [])], rule.get("tag", "").lower()
    inner = [passes(template, one, address) for one in rule.get("filters", [])]
    match rule["type"]:
        case "tag":
            return tag in [*host_tags, *map(str.lower, address["tags"])]
        case "host":
            return bool(host) and tag in ["", *host_tags] and host.get("no-agent", False) == rule.get("no-agent", False)
        case "netmask":
            return ipaddress.ip_address(address["address"]) in ipaddress.ip_network(rule["netmask"])
        case "ip-version":
            return rule["ip-version"] == 4
        case "address-class":
            return in_class(template, rule["class"], address)
        case "not":
            return not passes(template, rule["filter"], address)
    return all(inner) if rule["type"] == "and" else any(inner)


def chain_of(template, name, label, partner):
    """From the host down to the address in use."""
    address = template["addresses"][name]
    chain = [template["hosts"].get(address.get("host"), {}), address]
    if partner in address["remote-addresses"]:
        chain.append(address["remote-addresses"][partner])
    if label:
        chain.append(chain[-1]["labels"].get(label, {}))
    return chain if "address" in chain[-1] else None


def pairs_of(template, group):
    def names(selector):
        every = template["addresses"]
        if "name" in selector:
            return [selector["name"]]
        return [name for name in every if in_class(template, selector["class"], every[name])]

    if group["type"] == "disjoint":
        chosen = list(product(group["a-addresses"], group["b-addresses"]))
        chosen += [] if group.get("unidirectional") else [pair[::-1] for pair in chosen]
    else:
        chosen = list(product(group["addresses"], repeat=2 if group["type"] == "mesh" else 1))
    excluded = [(one["local-address"], to) for one in group.get("excludes", []) for to in one["target-addresses"]]
    rule = group.get("excludes-self", "host") if group["type"] != "list" else "disabled"
    for selectors in chosen:
        if selectors in excluded or any(one.get("disabled") for one in selectors):
            continue
        for ends in product(*map(names, selectors)):
            first, last = (template["addresses"][ends[index]] for index in (0, -1))
            if (rule != "disabled" and first["address"] == last["address"]) or (
                rule == "host" and first.get("host", "1").lower() == last.get("host", "2").lower()
            ):
                continue
            labels = [one.get("label", group.get("default-address-label")) for one in selectors]
            chains = [chain_of(template, *end) for end in zip(ends, labels, ends[::-1], strict=True)]
            if (
                all(chains)
                and not any(level.get("disabled") for chain in chains for level in chain)
                and not all(any(level.get("no-agent") for level in chain) for chain in chains)
            ):
                yield tuple(chain[-1]["address"] for chain in chains)


def check(seed):
    template = Maker(seed).template()
    expected = {
        name: set() if task.get("disabled") else set(pairs_of(template, template["groups"][name]))
        for name, task in template["tasks"].items()
    }
    files = Files([File("t.json", json.dumps(template))])
    if not any(expected.values()):
        with pytest.raises(ForeignError, match="no pair can run"):
            translate(files)
        return
    made = translate(files)
    assert {task.name: set(task.pairs) for task in made.translation.tasks} == expected, seed
    mesh = made.reading.mesh
    for task in made.translation.tasks:
        paths = (path for name in task.tests for path in mesh.paths(mesh.tests[name]))
        run = {(mesh.hosts[source].address(4), mesh.hosts[dest].address(4)) for source, dest, _ in paths}
        wanted = {(*pair, "198.51.100.1")[:2] for pair in expected[task.name]}
        assert {pair for pair in run if pair[0] != pair[1]} == {pair for pair in wanted if pair[0] != pair[1]}, seed
    assert translate(Files([File("mesh.yaml", made.text)])).reading.mesh == mesh, seed


def test_random_templates_give_the_pairs_that_the_rules_do():
    for seed in range(60):
        check(seed)
