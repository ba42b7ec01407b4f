"""From forecast rows to the bulletin, its scores and the files for other programs."""
