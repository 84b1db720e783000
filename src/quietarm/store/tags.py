"""A ticket may end in a tag that says whose it is, so the link lasts just as long as the data."""

# As floats these are NaN, which no ticket holds, and they are not JSON text either.
_OWNED, ERASED = b"person\xff\xff", b"erased\xff\xff"
_TAG_SIZE = 16 + len(_OWNED)


def tag_of(person: bytes) -> bytes:
    """The tag for a person's keyed hash."""
    return person + _OWNED


def untagged(ticket: bytes) -> bytes:
    """A ticket as its bandit made it."""
    return ticket[:-_TAG_SIZE] if ticket.endswith(_OWNED) else ticket
