"""One result of weft-bench, whichever format it came in."""

from dataclasses import dataclass
from typing import NamedTuple, Optional

from . import fields
from .messages import BadLine

MEASURES = ("messages_per_s", "bytes_per_s", "mean_us", "p50_us", "p99_us")
COLUMNS = (*MEASURES, "test", "provider", "ranks", "size", "threads", "clients", "window",
           "from", "to", "from_host", "to_host", "slow")


class Setup(NamedTuple):
    """What results have in common if they belong on one curve."""

    test: str
    provider: str
    ranks: Optional[int]
    threads: Optional[int]
    clients: Optional[int]
    window: Optional[int]


class Pair(NamedTuple):
    ranks: tuple[int, int]
    hosts: tuple[str, str]
    slow: bool


@dataclass(frozen=True)
class Result:
    """A measure is None where the line has none, or has a zero, for which a log axis has no place."""

    setup: Setup
    size: int
    pair: Optional[Pair]
    messages_per_s: Optional[float]
    bytes_per_s: Optional[float]
    mean_us: Optional[float]
    p50_us: Optional[float]
    p99_us: Optional[float]

    @property
    def latency_us(self) -> Optional[float]:
        return self.mean_us or self.p50_us or self.p99_us


def pair_from(record: fields.Record) -> Optional[Pair]:
    if not fields.text(record, "from") and not fields.text(record, "to"):
        return None
    ranks = fields.required_whole(record, "from"), fields.required_whole(record, "to")
    if ranks[0] == ranks[1]:
        raise BadLine(f"from and to are both {ranks[0]}")
    hosts = fields.text(record, "from_host"), fields.text(record, "to_host")
    return Pair(ranks, hosts, "slow" in record and fields.truth(record, "slow"))


def result_from(record: fields.Record) -> Result:
    if not fields.text(record, "test"):
        raise BadLine("test is missing")
    size = fields.required_whole(record, "size")
    measures = {name: fields.number(record, name) or None for name in MEASURES}
    if not any(measures.values()):
        raise BadLine(f"none of {', '.join(MEASURES)} has a value above 0")
    counts = (fields.whole(record, name) for name in ("ranks", "threads", "clients", "window"))
    setup = Setup(fields.text(record, "test"), fields.text(record, "provider"), *counts)
    return Result(setup, size, pair_from(record), **measures)
