"""What every policy is written against. The built-in ones are in `quietarm.algorithms`."""
