"""The report: one page, and a script for each mission that the page loads on demand."""
