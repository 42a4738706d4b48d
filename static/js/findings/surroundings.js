// The part of the network round a finding: its suspects, and as many neighbours as can be read. No DOM.
const MOST_NODES = 13;

// `used` counts the finding's paths on each link. The busier links are followed first.
export function surroundings(graph, finding, used) {
  const links = [...graph.links.values()].toSorted((a, b) => (used[b.id] ?? 0) - (used[a.id] ?? 0));
  const hosts = [...graph.nodes.values()].filter(({ host }) => finding.hosts.includes(host)).map(({ id }) => id);
  const kept = new Set([...finding.links.flatMap((id) => id.split(",")), ...hosts]);
  if (!kept.size && used[links[0]?.id]) kept.add(links[0].from).add(links[0].to);
  for (let grew = true; grew; ) {
    const next = links.filter(({ from, to }) => kept.has(from) !== kept.has(to));
    for (const { from, to } of next) if (kept.size < MOST_NODES) kept.add(from).add(to);
    grew = next.length && kept.size < MOST_NODES;
  }
  return {
    nodes: new Map([...graph.nodes].filter(([id]) => kept.has(id))),
    links: new Map([...graph.links].filter(([, { from, to }]) => kept.has(from) && kept.has(to))),
  };
}
