"""Runs the command as `python -m quietarm`."""

from quietarm.cli import main

if __name__ == "__main__":
    main()
