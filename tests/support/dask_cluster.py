"""A Dask cluster on loopback."""

from distributed import LocalCluster


def start_loopback_cluster(workers):
    # With no host given, Dask would look for a public address to listen on.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=100,
    )
