"""Training objectives. Each owns its head."""
