# Enough to name each of the lab's faults. UDP is what tells a policer from a firewall.
name: Lab
hosts:
  h1: {address: 192.0.2.2, site: West}
  h2: {address: 192.0.2.6, site: West}
  h3: {address: 203.0.113.2, site: East}
  h4: {address: 203.0.113.6, site: East}
tests:
  owamp: {kind: latency, mesh: all, every: 10s, packets_per_second: 20}
  path: {kind: trace, tool: tracepath, mesh: all, every: 30s, max_hops: 6}
  tcp: {kind: throughput, mesh: all, every: 60s, duration: 1s, bandwidth: 50Mbps, congestion: cubic}
  udp: {kind: throughput, mesh: all, every: 60s, duration: 1s, bandwidth: 20Mbps, protocol: udp}
