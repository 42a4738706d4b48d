"""The demo's two processes, as its stack starts them: `history DATA` and then `agents DATA`."""

import sys
from pathlib import Path

import django

from meshglass.demo.record import Record
from meshglass.stack.datadir import DataDir


def main(job: str, folder: str) -> None:
    data = DataDir(Path(folder))
    if (record := Record.read(data)) is None:
        sys.exit(f"error: {folder} is not a demo's data directory")
    django.setup()
    from meshglass.demo import agents, history

    if job == "history":
        history.bring_up_to_date(data, record, lambda text: print(text, flush=True))
    else:
        agents.run(record)


if __name__ == "__main__":
    main(*sys.argv[1:])
