"""Point-cloud models: training on shards, and classifying surveys."""
