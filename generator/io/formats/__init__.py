"""Point, mesh and raster files."""
