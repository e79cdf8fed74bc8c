"""Measurements, kept one file a job so that partial runs add up to one report."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
WORKSPACE = ROOT / ".benchmarks"


@dataclass(frozen=True)
class PeerResult:
    """A peer's best time and its working memory in bytes; `Peer` describes the rest."""

    name: str
    seconds: float
    runs: int
    memory: int | None
    target: float | None
    caps_memory: bool

    @property
    def is_rival(self) -> bool:
        """Whether it is another tool, and not another call of eqk's."""
        return not self.name.startswith("eqk")


@dataclass(frozen=True)
class Result:
    """eqk's best time on a job, its working memory in bytes, and what it is held against."""

    title: str
    seconds: float
    cpu_seconds: float
    runs: int
    memory: int | None
    memory_cap: int | None
    limit_seconds: float | None
    one_thread_seconds: float | None
    peers: list[PeerResult]
    machine: dict[str, Any]

    @property
    def rivals(self) -> list[PeerResult]:
        """The peers that are other tools."""
        return [peer for peer in self.peers if peer.is_rival]

    def ratio(self, peer: PeerResult) -> float:
        """Return how many times as fast as `peer` eqk was."""
        return peer.seconds / self.seconds


def _path(name: str, scale: float) -> Path:
    return WORKSPACE / f"scale-{scale:g}" / f"{name}.json"


def save(name: str, scale: float, result: Result) -> None:
    """Keep a job's result in place of its last one at this scale."""
    path = _path(name, scale)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(result), indent=1))


def load(name: str, scale: float) -> Result | None:
    """Return a job's last result at this scale, if it has one."""
    path = _path(name, scale)
    if not path.exists():
        return None
    fields = json.loads(path.read_text())
    fields["peers"] = [PeerResult(**peer) for peer in fields["peers"]]
    return Result(**fields)
