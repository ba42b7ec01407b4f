"""What the models see: each site's inputs, as known at the issue time of each day."""
