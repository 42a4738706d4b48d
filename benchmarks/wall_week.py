"""Whether a wall grows: its heap, DOM nodes and listeners over a week's worth of refreshes, on a quickened clock.

python -m benchmarks.wall_week [--days 7]
"""

import random
import tempfile
from pathlib import Path

import click

from benchmarks.running import running
from benchmarks.wall import SMALL, chromium, mesh_file, post

_REFRESHES_A_DAY = 86400 // 4
_ROUNDS = 14

# Each refresh follows the last at once and moves the page's clocks on by 4 s. One in 100 asks the server; the others
# get its last answer with some cells changed. One in 500 fails.
_QUICKEN = """
const [realFetch, realNow, realTimeout] = [fetch, Date.now, setTimeout];
const [answers, intervals, channel] = [{}, new Map(), new MessageChannel()];
let [next, lastId, finish] = [null, 0, null];
window.refreshes = window.wanted = 0;
Date.now = () => realNow() + 4000 * refreshes;
channel.port1.onmessage = () => {
  if (refreshes >= wanted || !next) return finish?.();
  refreshes++;
  for (const [work, ms] of intervals.values()) if ((4000 * refreshes) % ms < 4000) work();
  next();
};
window.setTimeout = (work, ms) => ms === 4000 ? (next = work, channel.port2.postMessage(0)) : realTimeout(work, ms);
window.setInterval = (work, ms) => (intervals.set(++lastId, [work, ms]), lastId);
window.clearInterval = (id) => intervals.delete(id);
window.runTo = (count) => new Promise((done) => ([wanted, finish] = [count, done], channel.port2.postMessage(0)));
window.fetch = async (url, options) => {
  if (refreshes % 500 === 250) throw new TypeError("no network");
  if (refreshes % 100 === 0 || !answers[url]) answers[url] = await (await realFetch(url, options)).text();
  const change = (letter) => Math.random() < 0.005 ? "cwfs"[Math.floor(4 * Math.random())] : letter;
  return new Response(answers[url].replace(/(?<="states":")[^"]+/g, (states) => states.replace(/o(?![0-9])/g, change)));
};
"""


@click.command(help=__doc__)
@click.option("--days", default=7.0, type=click.FloatRange(0.01))
def main(days: float) -> None:
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data"), mesh_file(60)) as stack:
        for test, hosts in (("small", SMALL), ("large", 60)):
            post(stack, test, hosts, lambda _source, _dest: 0)
        with chromium() as page:
            page.emulate_media(reduced_motion="reduce")
            page.add_init_script(_QUICKEN)
            page.goto(f"{stack.url}/wall?rotate=60", wait_until="networkidle")
            # Laid out but not painted, or nearly all the time would go on pixels.
            page.evaluate("document.body.style.visibility = 'hidden'")
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable")
            print(f"{'days':>5} {'refreshes':>10} {'heap MB':>8} {'nodes':>6} {'listeners':>10}")
            for turn in range(1, _ROUNDS + 1):
                bad = chance.randrange(SMALL)
                post(stack, "small", SMALL, lambda _, dest: 120 * (dest == bad))  # noqa: B023
                # Whole rotations, so that the same grid is on the screen at each reading.
                count = round(days * _REFRESHES_A_DAY * turn / _ROUNDS / 30) * 30
                page.evaluate("count => runTo(count)", count)
                page.wait_for_timeout(300)
                for _ in range(2):
                    tools.send("HeapProfiler.collectGarbage")
                read = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
                sizes = f"{read['JSHeapUsedSize'] / 1e6:8.2f} {read['Nodes']:6} {read['JSEventListeners']:10}"
                print(f"{count / _REFRESHES_A_DAY:5.1f} {page.evaluate('refreshes'):10,} {sizes}", flush=True)


if __name__ == "__main__":
    main()
