"""All the other hosts of the stream benchmark, in one process: `python -m benchmarks.far_end HOSTS PORT`."""

import asyncio
import sys

from benchmarks.figures import far_addresses
from probes.owamp.ports import allow_many_sockets
from probes.owamp.sender import Pacer
from probes.owamp.server import Server, ServerLimits


async def _serve(hosts: int, port: int) -> None:
    pacer = Pacer()
    # A server each, as in a real mesh, so that none sees more than one path's sessions.
    listeners = [await Server(pacer, limits=ServerLimits()).listen(address, port) for address in far_addresses(hosts)]
    await listeners[0].serve_forever()


if __name__ == "__main__":
    allow_many_sockets()
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2])))
