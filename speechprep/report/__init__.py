"""What people read of a run: the page, figures, the methods paragraph, the dictionary and a copy for sharing."""
