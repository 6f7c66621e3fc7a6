"""What stands on the ground of a simulated survey."""
