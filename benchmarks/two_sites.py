"""One real centre finds another's host, adds it in two clicks and measures it: python -m benchmarks.two_sites"""

import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.browser import wide_page
from benchmarks.running import MESHGLASS, Running, running
from probes.addresses import free_port

_BEACON, _PASSWORD, _PATIENCE_S = "127.0.0.21", "only for this run", 90
_OURS = """name: Here
hosts: {a: 127.0.0.11, b: 127.0.0.12}
tests:
  owamp: {kind: latency, mesh: all, every: 5s}
  bulk: {kind: throughput, mesh: all, every: 4h, duration: 1s, bandwidth: 10Mbps}
"""


def add_in_the_browser(here: Running) -> None:
    here.centre.call("POST", "users", {"name": "noc", "role": "administrator", "password": _PASSWORD})
    with wide_page() as page:
        page.goto(f"{here.url}/login?next=/hosts%3Fq=beacon")
        page.get_by_label("Name").fill("noc")
        page.get_by_label("Password").fill(_PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Add to a test").click()
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**/hosts/beacon")


def await_results(here: Running) -> None:
    began = time.monotonic()
    while time.monotonic() - began < _PATIENCE_S:
        cells = here.centre.call("GET", "grids/owamp-loss")["cells"]
        theirs = [cell for cell in cells if "beacon" in (cell["source"], cell["dest"])]
        if [cell["state"] for cell in theirs] == ["ok"] * 4:
            print(f"Measured {time.monotonic() - began:.0f} s after Apply:")
            print(*(f"  {cell['source']} -> {cell['dest']}: {cell['reason']}" for cell in theirs), sep="\n")
            return
        time.sleep(0.5)
    raise SystemExit(f"not measured: {theirs}")


def main() -> None:
    owamp = free_port([_BEACON])
    twamp = free_port([_BEACON], range(owamp + 1, owamp + 50))
    theirs = f"name: There\nhosts:\n  beacon: {{address: {_BEACON}, services: 'owamp:{owamp}'}}\n  other: 127.0.0.22\n"
    responder = [MESHGLASS, "responder", f"--listen={_BEACON}", f"--owamp-port={owamp}", f"--twamp-port={twamp}"]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(responder) as beacon:
        Path(folder).chmod(0o755)
        try:
            with running(Path(folder, "there"), theirs) as there, running(Path(folder, "here"), _OURS) as here:
                there.centre.call("PUT", "directory/publishing", {"enabled": True, "hosts": ["beacon"]})
                source = here.centre.call("POST", "directory/sources", {"url": there.url})
                print(f"{source['name']} lists {source['hosts']} of its 2 hosts")
                add_in_the_browser(here)
                await_results(here)
        finally:
            beacon.terminate()


if __name__ == "__main__":
    main()
