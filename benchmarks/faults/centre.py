"""`meshglass up`, but it starts no agents, notes each service's process id, and restarts none that is held down."""

import os
from pathlib import Path

from meshglass.cli import main
from meshglass.stack.supervisor import Service, Supervisor
from meshglass.stack.up import Stack

_start = Supervisor.start


def _start_unless_held(supervisor: Supervisor, service: Service) -> None:
    folder = Path(os.environ["FAULTS_SERVICES"])
    if not (folder / f"{service.name}.held").exists():
        _start(supervisor, service)
        assert service.process
        (folder / "new").write_text(str(service.process.pid))
        (folder / "new").replace(folder / f"{service.name}.pid")


if __name__ == "__main__":
    Supervisor.start = _start_unless_held  # type: ignore[method-assign,assignment]
    Stack._runs_here = lambda *_: False  # type: ignore[method-assign]
    main()
