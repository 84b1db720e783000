"""Telling a database's address from a file's path."""

import re

_ADDRESS = re.compile(
    r"://|(^|\s)((host|password|passfile)\s*=|(hostaddr|port|dbname|user|service)\s*=[^/]*($|\s))",
    re.IGNORECASE,
)


def is_database_address(text: str) -> bool:
    """Whether text is a URL, or a string of libpq's keywords.

    >>> [is_database_address(text) for text in ("dbname=shop", "host=/run/db", "user=7/a.db")]
    [True, True, False]
    """
    return bool(_ADDRESS.search(text))
