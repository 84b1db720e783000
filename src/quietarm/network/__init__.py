"""A federation whose sites run on separate machines."""
