"""Real data sets, described so that they convert into shards."""
