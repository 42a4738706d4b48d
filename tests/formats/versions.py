from tests.support import ROOT

FOLDER = ROOT / "tests/data/formats"


def versions():
    """Oldest first."""
    return sorted(FOLDER.glob("[0-9]*"), key=lambda folder: int(folder.name))
