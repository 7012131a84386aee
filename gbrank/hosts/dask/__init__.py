"""Training on a Dask cluster, through the hosts' own networks."""
