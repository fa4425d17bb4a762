"""Each epoch's scores, as JSON and as curves for TensorBoard."""

import json
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from morelli.store.files import Store


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    validation_loss: float
    validation_score: float  # which early stopping follows
    validation_works: int
    validation_parts: list[float]

    @property
    def has_diverged(self) -> bool:
        return not math.isfinite(self.loss + self.validation_loss)


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    """By score; then by loss, since a small validation split ties often."""
    return max(history, key=lambda e: (math.isfinite(e.validation_loss), e.validation_score, -e.validation_loss))


def read_history(folder: Store) -> list[Epoch]:
    return [Epoch(**epoch) for epoch in json.loads((folder / "history.json").read_if_there() or "[]")]


def record_epoch(folder: Store, history: Sequence[Epoch], parts: Sequence[str]) -> None:
    """S3 cannot append, so each epoch is an event file of its own. TensorBoard reads them in order."""
    (folder / "history.json").write(json.dumps([asdict(epoch) for epoch in history]).encode())
    (folder / "curves" / f"events.out.tfevents.{len(history):06}").write(_events(history[-1], parts))


def _events(epoch: Epoch, parts: Sequence[str]) -> bytes:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    event = Event(wall_time=time.time(), step=epoch.epoch)
    scalars = {"loss/training": epoch.loss, "loss/validation": epoch.validation_loss, "score": epoch.validation_score}
    scalars |= {f"validation/{name}": score for name, score in zip(parts, epoch.validation_parts, strict=True)}
    for tag, value in scalars.items():
        event.summary.value.add(tag=tag, simple_value=value)
    with tempfile.TemporaryDirectory() as scratch:
        writer = RecordWriter(f"{scratch}/events")
        writer.write(event.SerializeToString())
        writer.close()
        return Path(scratch, "events").read_bytes()
