"""File formats and cells as people save and type them, whatever they are used for."""
