"""People's edits: the files to correct in, and laying the edits over the machine's results."""
