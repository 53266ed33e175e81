"""Run jobs on a Dask cluster. Workers read features from the cache, so they must share its folder."""

from collections.abc import Sequence
from pathlib import Path

from madle.errors import MadleError
from madle.support.cluster import connect
from madle.support.parallel import progress_bar
from madle.training.jobs import Done, Job


def _run_on_worker(job: Job, cache: Path) -> Done:
    if not all(example.file.exists() for example in [*job.train, *job.held_out]):
        raise MadleError(f"a worker cannot see the features in {cache}; set MADLE_CACHE to a shared folder")
    return job.run()


def run_on_cluster(address: str, jobs: Sequence[Job]) -> list[Done]:
    """Dask hands a dead worker's job to another, which goes on from its last saved epoch."""
    with connect(address) as client, progress_bar() as bar:
        from distributed import KilledWorker, as_completed

        futures = [client.submit(_run_on_worker, job, job.folder.parents[1], key=f"madle-{job.key}") for job in jobs]
        try:
            for future in bar.track(as_completed(futures, loop=client.loop), len(futures), description="Runs"):
                future.result()
        except KilledWorker:
            raise MadleError(
                "one run killed several workers in turn; give them 2 GB each, and run this again"
            ) from None
        return [future.result() for future in futures]
