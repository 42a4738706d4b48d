"""Build hook: fetch the browser libraries, and carry templates/ and static/ inside the wheel."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BROWSER_FILES = {
    "chart.js": ["dist/chart.umd.min.js", "dist/chart.umd.min.js.map", "LICENSE.md"],
    "@kurkle/color": ["LICENSE"],  # Chart.js bundles it
    "chartjs-plugin-annotation": ["dist/chartjs-plugin-annotation.min.js", "LICENSE.md"],
    "luxon": ["build/global/luxon.min.js", "build/global/luxon.min.js.map", "LICENSE.md"],
    "world-atlas": ["countries-110m.json", "countries-50m.json", "LICENSE"],
}


class BrowserFilesHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        fetch_libraries(root)
        if version != "editable":
            for folder in ("templates", "static"):
                build_data["force_include"][str(root / folder)] = f"meshglass/{folder}"


def fetch_libraries(root: Path) -> None:
    vendor = root / "static" / "vendor"
    lock = (root / "package-lock.json").read_bytes()
    stamp = vendor / "package-lock.json"
    if stamp.exists() and stamp.read_bytes() == lock:
        return
    npm = shutil.which("npm")
    if npm is None:
        raise RuntimeError(
            "Building Meshglass from source needs npm, to fetch Chart.js. "
            "Install it (Debian: sudo apt-get install npm), or install a wheel instead."
        )
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(root / name, scratch)
        subprocess.run([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=scratch, check=True)
        shutil.rmtree(vendor, ignore_errors=True)
        for package, files in BROWSER_FILES.items():
            (vendor / package).mkdir(parents=True)
            for name in files:
                shutil.copy(Path(scratch, "node_modules", package, name), vendor / package)
    stamp.write_bytes(lock)
