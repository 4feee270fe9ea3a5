"""The learned codes of the MultiCAT paper: dialog acts, adjacency pairs, closed loops, affect and the addressee."""
