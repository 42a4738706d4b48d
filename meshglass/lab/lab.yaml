name: Lab
hosts:
  h1: {address: 192.0.2.2, address6: "2001:db8:a1::2", site: West}
  h2: {address: 192.0.2.6, address6: "2001:db8:a2::2", site: West}
  h3: {address: 203.0.113.2, address6: "2001:db8:b3::2", site: East}
  h4: {address: 203.0.113.6, address6: "2001:db8:b4::2", site: East}
tests:
  owamp: {kind: latency, mesh: all, every: 5s, packets_per_second: 50, ip_version: both}
  bulk: {kind: throughput, mesh: all, every: 40s, duration: 1s, bandwidth: 100Mbps}
  ping: {kind: rtt, mesh: all, every: 15s}
  path: {kind: trace, mesh: all, every: 30s}
  mtu: {kind: trace, tool: tracepath, mesh: all, every: 30s}
grids:
  loss: {test: owamp, metric: loss, warning: 0.1%, critical: 1%, window: 1m}
  speed: {test: bulk, metric: throughput, warning: 80Mbps, critical: 50Mbps}
  delay: {test: owamp, metric: delay, warning: 10ms, critical: 50ms}
  rtt: {test: ping, metric: rtt, warning: 20ms, critical: 100ms}
  route: {test: path, metric: route}
  mtu: {test: mtu, metric: mtu}
x-router: &router {every: 10s, window: 30s, interfaces: {"to-*": {speed: 100Mbps}}}
routers:
  r1: {<<: *router, address: 192.0.2.1, agent: h1, flows: {inside: [192.0.2.0/24, "2001:db8:a0::/44"]}}
  r2: {<<: *router, address: 198.51.100.2, agent: h1, flows: true}
  r3: {<<: *router, address: 203.0.113.1, agent: h3, flows: {inside: 203.0.113.0/24}}
  r4: {<<: *router, address: 198.51.100.13, agent: h3}
