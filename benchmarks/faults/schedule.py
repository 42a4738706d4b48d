"""Which faults a seed stands for. They come in rounds: those of a round overlap, and the stack recovers between two."""

import random
from collections.abc import Collection
from dataclasses import dataclass

HOSTS = ("a", "b", "c")
SERVICES = ("web", "worker", "beat", "diagnoser", "redis", "postgres")

RESTART = "restart all"
OF_CENTRE = (*(f"kill {service}" for service in SERVICES), "fill database disk")
OF_AGENTS = ("kill agent", "cut off", "lose replies", "fill spool disk", "step clock")
KINDS = (*OF_CENTRE, RESTART, *OF_AGENTS)

_STEPS_S = (-3600, -60, -20, 20, 120, 3600)
_BRIEF_S, _LONG_S = (0.5, 4), (18, 28)  # a latency cell is stale after 15 s


@dataclass(frozen=True)
class Fault:
    kind: str
    host: str = ""
    after_s: float = 0  # from the start of its round
    for_s: float = 0
    step_s: int = 0

    def __str__(self) -> str:
        words = [self.kind, self.host, f"{self.step_s:+} s" if self.step_s else "", f"for {self.for_s:.0f} s"]
        return " ".join(filter(None, words))


def rounds(seed: int, count: int, kinds: Collection[str] = KINDS, *, brief: bool = False) -> list[list[Fault]]:
    """Half of the rounds spare the agents, so that any incident in them is the centre's own."""
    dice, planned = random.Random(seed), list[list[Fault]]()
    centre = [(kind, "") for kind in OF_CENTRE if kind in kinds]
    agents = [(kind, host) for kind in OF_AGENTS if kind in kinds for host in HOSTS]
    pools = [pool for pool in (centre, agents, centre, centre + agents, [(RESTART, "")] * (RESTART in kinds)) if pool]
    while (left := count - sum(map(len, planned))) > 0:
        pool = pools[len(planned) % len(pools)]
        chosen = dice.sample(pool, min(left, len(pool), dice.randint(2, 7) if pool is centre else dice.randint(6, 10)))
        planned.append(
            [
                Fault(
                    kind,
                    host,
                    after_s=dice.uniform(0, len(chosen)),
                    for_s=dice.uniform(*_LONG_S if dice.random() < _long_share(kind) and not brief else _BRIEF_S),
                    step_s=dice.choice(_STEPS_S) if kind == "step clock" else 0,
                )
                for kind, host in chosen
            ]
        )
    return planned


def _long_share(kind: str) -> float:
    """A kill harms at once. A full disk or a wrong clock needs time to."""
    return 0.7 if kind.startswith(("fill", "step")) else 0.35
