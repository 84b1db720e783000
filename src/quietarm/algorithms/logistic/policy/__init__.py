"""From released moments to a choice. Start with `voters`, and then `fitting`."""
