"""Parameters by scikit-learn's convention, without the second that importing it takes."""

import inspect
from typing import Any, Self


class WithParameters:
    """A class whose constructor only stores its arguments, each under its own name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(parameters)
        return self
