"""From shards and settings to a finished run."""
