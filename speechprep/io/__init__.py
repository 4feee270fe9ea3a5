"""Files in and out, with one module for each format."""
