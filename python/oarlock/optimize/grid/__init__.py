"""AC optimal power flow, and studies on it, from MATPOWER and PYPOWER cases."""

from oarlock.optimize.grid._case import Case, read_case
from oarlock.optimize.grid._problem import OptimalPowerFlow
from oarlock.optimize.grid._result import GridSolution

__all__ = ["Case", "GridSolution", "OptimalPowerFlow", "read_case"]
