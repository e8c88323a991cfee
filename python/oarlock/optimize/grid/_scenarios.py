"""The loads and branch statuses of many solves."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from oarlock.optimize._arrays import Floats
from oarlock.optimize.grid._tables import real_numbers


def require_finite(name: str, values: Floats) -> None:
    if len(places := np.argwhere(~np.isfinite(values))):
        raise ValueError(f"{name}{places[0].tolist()} is {values[tuple(places[0])]}")


class Scenarios:
    """A matrix for each parameter that varies, with a row for each scenario."""

    def __init__(
        self, given: Mapping[str, ArrayLike | None], present: Mapping[str, Floats]
    ) -> None:
        self._rows = {
            name: real_numbers(values, name) for name, values in given.items() if values is not None
        }
        if not self._rows:
            raise TypeError(f"solve_scenarios needs one or more of {', '.join(given)}")
        for name, rows in self._rows.items():
            if rows.shape[1:] != present[name].shape or len(rows) != len(self):
                raise ValueError(
                    f"{name} must have one row of {len(present[name])} for each scenario, but the "
                    f"shapes are { ({key: each.shape for key, each in self._rows.items()}) }"
                )
            require_finite(name, rows)
        statuses = self._rows.get("branch_status", np.zeros(0))
        if len(places := np.argwhere((statuses != 0) & (statuses != 1))):
            raise ValueError(f"branch_status{places[0].tolist()} is not 0 or 1")

    def __len__(self) -> int:
        return len(next(iter(self._rows.values())))

    def __getitem__(self, number: int) -> dict[str, Floats]:
        return {name: rows[number] for name, rows in self._rows.items()}

    def order(self) -> list[int]:
        """By total load, which decides the generators that run and so most limits that bind."""
        totals = [self._rows[name].sum(axis=1) for name in ("qd", "pd") if name in self._rows]
        return [int(number) for number in (np.lexsort(totals) if totals else range(len(self)))]
