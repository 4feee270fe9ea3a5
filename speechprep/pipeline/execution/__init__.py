"""Work through a plan: on local processes or Dask, as a Prefect flow."""
