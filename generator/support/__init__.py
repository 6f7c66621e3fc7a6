"""What every command needs: errors, configs, the console, random numbers, Dask and safe writing."""
