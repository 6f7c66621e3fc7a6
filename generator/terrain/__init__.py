"""Height fields: fractal noise, erosion and earthworks."""
