"""Every kind of check, in the order in which they are applied."""

from goldgate.checks.calls import MustCall, MustNotCall
from goldgate.checks.citations import MustCite
from goldgate.checks.custom import Custom
from goldgate.checks.equals import Equals
from goldgate.checks.expense import MaxCost, MaxSeconds
from goldgate.checks.json_output import FitsSchema
from goldgate.checks.patterns import MustMatch, MustNotMatch
from goldgate.checks.phrases import MustInclude, MustIncludeAny, MustNotInclude
from goldgate.checks.state import EndState
from goldgate.checks.trajectory import CallOrder, MaxToolCalls
from goldgate.records.cases import Check

CHECKS: list[type[Check]] = [
    MustCall,
    MustNotCall,
    CallOrder,
    MaxToolCalls,
    EndState,
    Equals,
    MustInclude,
    MustIncludeAny,
    MustNotInclude,
    MustCite,
    MustMatch,
    MustNotMatch,
    FitsSchema,
    MaxSeconds,
    MaxCost,
    Custom,
]
