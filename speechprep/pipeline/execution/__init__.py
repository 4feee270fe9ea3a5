"""Run a plan's jobs on local processes or Dask, with or without a Prefect flow."""
