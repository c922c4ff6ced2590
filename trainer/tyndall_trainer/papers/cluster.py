"""Running independent training jobs, here or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tyndall_shared.errors import TyndallError

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60


def run_jobs(
    work: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], cluster: str | None
) -> Iterator[tuple[Job, Result]]:
    """Yield each job with `work(shared, job)` as soon as it is done. `shared` is sent only once."""
    if cluster is None or not jobs:
        yield from ((job, work(shared, job)) for job in jobs)
        return

    from distributed import Client, as_completed

    try:
        client = Client(cluster, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TyndallError(f"no Dask scheduler answers at {cluster}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise TyndallError(f"the Dask scheduler at {cluster} has no workers") from error
        [sent] = client.scatter([shared], broadcast=True, hash=False)
        futures = {client.submit(work, sent, job, pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            if future.status != "finished":
                raise TyndallError(
                    f"a worker failed ({future.exception()!r}). "
                    "Every worker needs this version of tyndall[trainer]"
                )
            yield futures[future], future.result()
