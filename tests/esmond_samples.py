"""What pScheduler's esmond archiver sends, in samples of our own."""

SUMMARIES = {
    "histogram-owdelay": [("statistics", 0), ("aggregation", 3600)],
    "histogram-rtt": [("statistics", 0)],
    "packet-loss-rate": [("aggregation", 300)],
    "throughput": [("average", 86400)],
}
LATENCY = {
    "packet-count-sent": 600,
    "packet-count-lost": 12,
    "packet-loss-rate": {"numerator": 12, "denominator": 600},
    "histogram-owdelay": {"12.34": 500, "12.01": 8, "14.50": 80},
    "histogram-ttl": {"250": 588},
    "packet-duplicates": 0,
    "packet-reorders": 1,
    "time-error-estimates": 0.25,
}
RTT = {
    "packet-count-sent": 5,
    "packet-count-lost-bidir": 1,
    "packet-loss-rate-bidir": {"numerator": 1, "denominator": 5},
    "histogram-rtt": {"8.61": 1, "8.96": 2, "9.78": 1},
}
TCP = {
    "throughput": 942617924.2,
    "packet-retransmits": 7,
    "throughput-subintervals": [{"start": 0, "duration": 1.0, "val": 9e8}, {"start": 1, "duration": 1.0, "val": 9.8e8}],
    "packet-retransmits-subintervals": [{"start": 0, "duration": 1.0, "val": 7}, {"start": 1, "duration": 1, "val": 0}],
}
TRACE = {
    "packet-trace": [
        {"ttl": 1, "query": 1, "success": 1, "ip": "198.51.100.1", "rtt": 1.4},
        {"ttl": 2, "query": 1, "success": 1},
        {"ttl": 3, "query": 1, "success": 1, "ip": "192.0.2.2", "rtt": 9.0},
    ],
    "path-mtu": 9000,
}
VALUES = {"latencybg": LATENCY, "rtt": RTT, "throughput": TCP, "trace": TRACE}


def metadata(test_type="latencybg", events=None, **fields):
    """From a.example.net to b.example.net. Underscores in the names of fields stand for hyphens."""
    declared = [
        {
            "event-type": name,
            "summaries": [{"summary-type": kind, "summary-window": window} for kind, window in SUMMARIES.get(name, [])],
        }
        for name in ["failures", *(VALUES[test_type] if events is None else events), "pscheduler-run-href"]
    ]
    return {
        "subject-type": "point-to-point",
        "source": "192.0.2.1",
        "destination": "192.0.2.2",
        "measurement-agent": "192.0.2.1",
        "input-source": "a.example.net",
        "input-destination": "b.example.net",
        "tool-name": "pscheduler/some",
        "pscheduler-test-type": test_type,
        "event-types": declared,
    } | {name.replace("_", "-"): value for name, value in fields.items()}


def raw_metadata(test_type, **spec):
    ends = {"subject_type": "network-element", "destination": None, "input_destination": None}
    return metadata(
        test_type, ["pscheduler-raw"], **ends, **{f"pscheduler-{test_type}-{k}": v for k, v in spec.items()}
    )


def datum(time, values):
    return {"ts": time, "val": [{"event-type": name, "val": value} for name, value in values.items()]}
