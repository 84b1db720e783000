"""The budgeted default of version 0.1. It is kept because a stored campaign keeps its policy."""
