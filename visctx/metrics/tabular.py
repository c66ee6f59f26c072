"""What results have in common: they convert to a table."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class Tabular(ABC):
    """A result that converts to a pandas table, and shows as one in a notebook."""

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]:
        """Return the table's rows. A nested dict becomes columns with dotted names."""

    def to_pandas(self) -> "pd.DataFrame":
        """Return the result as a table."""
        import pandas as pd

        return pd.json_normalize(self._rows())

    def _repr_html_(self) -> str:
        return self.to_pandas().round(3).to_html(index=False, max_rows=100)
