"""What turns a site into points."""
