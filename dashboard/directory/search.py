"""One search over the mesh's hosts and those of other sites."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import BooleanField, Count, ExpressionWrapper, F, Func, Q, QuerySet, TextField

from alerts.grids.cells import NotFound
from dashboard.directory.entries import Entry, folded
from dashboard.directory.models import FarHost, Source
from probes.text import one_line

PAGE = 50
MOST_ON_THE_MAP = 20_000

_MOST_WORDS, _MOST_COMMUNITIES = 10, 300


@dataclass(frozen=True)
class Search:
    words: tuple[str, ...] = ()  # all must be found
    community: str = ""
    service: str = ""
    source: str = ""  # a directory's name; with one, the mesh's own hosts are left out

    @classmethod
    def of(cls, q: str = "", community: str = "", service: str = "", source: str = "") -> "Search":
        words = tuple(folded(one_line(q, 500)).split()[:_MOST_WORDS])
        return cls(words, one_line(community), one_line(service).lower(), one_line(source))

    def finds(self, entry: Entry, more_words: str = "") -> bool:
        text = f"{entry.words} {folded(more_words)}"
        return (
            not self.source
            and all(word in text for word in self.words)
            and self.community in ("", *entry.communities)
            and self.service in ("", *(one.kind for one in entry.services))
        )

    def far_hosts(self, now: datetime) -> QuerySet[Any]:
        """Each with `stale`, and those last."""
        lapsed = [source.pk for source in Source.objects.all() if source.is_stale(now)]
        is_stale = Q(expired=True) | Q(listed__lt=F("source__read")) | Q(source__in=lapsed)
        hosts = FarHost.objects.filter(*(Q(words__contains=word) for word in self.words))
        if self.community:
            hosts = hosts.filter(communities__contains=[self.community])
        if self.service:
            hosts = hosts.filter(services__contains=[self.service])
        if self.source:
            hosts = hosts.filter(source__name=self.source)
        marked = hosts.select_related("source").annotate(stale=ExpressionWrapper(is_stale, BooleanField()))
        return marked.order_by("stale", "name", "id")


def find_far_host(number: int) -> FarHost:
    found = FarHost.objects.select_related("source").filter(pk=number).first() if 0 < number < 2**63 else None
    if found is None:
        raise NotFound(f"no directory has a host {number}; it may have been dropped")
    return found


def communities(own: Iterable[Entry]) -> list[str]:
    """Ours, and the largest of the others."""
    named = FarHost.objects.annotate(word=Func("communities", function="unnest", output_field=TextField()))
    sizes = Counter(dict(named.values_list("word").annotate(Count("id"))))
    ours = {word for entry in own for word in entry.communities}
    return sorted(ours | {word for word, _ in sizes.most_common(_MOST_COMMUNITIES)}, key=str.casefold)
