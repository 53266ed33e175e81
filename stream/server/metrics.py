"""What `/metrics` shows. It holds counts and times, never audio or scores."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

LATENCIES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.075, 0.1, 0.15, 0.2, 0.5, 1, 5)


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self.streams = Gauge("madle_streams", "Open streams", registry=own, multiprocess_mode="livesum")
        self.ended = Counter("madle_streams_ended", "Streams, by how they ended", ["outcome"], registry=own)
        self.refusals = Counter("madle_refusals", "Refused connections and streams", ["reason"], registry=own)
        self.latency = Histogram(
            "madle_latency_seconds", "From a live stream's audio to its estimate", buckets=LATENCIES, registry=own
        )
        self.batch = Histogram(
            "madle_batch_size", "Streams in a model step", buckets=[2**power for power in range(13)], registry=own
        )
        self.backlog = Gauge("madle_backlog_seconds", "Audio waiting", registry=own, multiprocess_mode="livesum")

    def text(self) -> bytes:
        """With several workers, the sum over all of them."""
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry)
