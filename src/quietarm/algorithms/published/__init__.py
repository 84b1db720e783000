"""Published budgeted policies, and choice at random, to compare the default with."""
