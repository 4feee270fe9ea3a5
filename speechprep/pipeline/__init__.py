"""The stage table, the store, and the Prefect flow that runs one over the other."""
