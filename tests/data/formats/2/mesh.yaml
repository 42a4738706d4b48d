simulated: true
hosts:
  host0: 192.0.2.1
  host1: 192.0.2.3
  host2: 192.0.2.5
  host3: 192.0.2.7
tests:
  owamp: {kind: latency, mesh: all, every: 60s}
  path: {kind: trace, mesh: all, every: 10m}
  bulk: {kind: throughput, mesh: all, every: 1h}
  names: {kind: dns, from: [host1], to: [host2], query: example.net, every: 1h}
routers:
  west: {address: 198.51.100.250, agent: host1, flows: {inside: 192.0.2.0/30}}
