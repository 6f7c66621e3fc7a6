"""The parts of ``report``: from a classified delivery to a page, its figures and the places to inspect."""
