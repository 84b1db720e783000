"""A Griffe extension that leaves arguments named _like_this out of the API reference."""

from typing import Any

import griffe


class PublicArguments(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        public = (each for each in func.parameters if not each.name.startswith("_"))
        func.parameters = griffe.Parameters(*public)
