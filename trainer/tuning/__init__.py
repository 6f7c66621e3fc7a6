"""Fine-tuning on a user's survey that keeps all of the initial model's classes."""
