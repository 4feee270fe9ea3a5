"""From a plan's stored tables to the files in `OUT`."""
