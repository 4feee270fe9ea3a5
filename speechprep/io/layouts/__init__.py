"""The ways in which a study can lie on disk."""
