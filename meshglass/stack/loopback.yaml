# What `meshglass up` measures when it is given no mesh file: four addresses of this machine.
name: Loopback
hosts:
  lo1: 127.0.0.1
  lo2: 127.0.0.2
  lo3: 127.0.0.3
  lo4: 127.0.0.4
tests:
  owamp: {kind: latency, mesh: all, every: 10s}
  bulk: {kind: throughput, mesh: all, every: 5m, duration: 1s, bandwidth: 200Mbps}
  ping: {kind: rtt, mesh: all, every: 30s}
  path: {kind: trace, mesh: all, every: 5m}
grids:
  loss: {test: owamp, metric: loss}
  delay: {test: owamp, metric: delay}
  speed: {test: bulk, metric: throughput}
  rtt: {test: ping, metric: rtt}
  route: {test: path, metric: route}
