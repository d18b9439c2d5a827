"""Every kind of check, in the order in which they are applied."""

from goldgate.checks.calls import CallOrder, MaxToolCalls, MustCall, MustNotCall
from goldgate.checks.custom import Custom
from goldgate.checks.json_output import FitsSchema
from goldgate.checks.output import (
    Equals,
    MustCite,
    MustInclude,
    MustIncludeAny,
    MustMatch,
    MustNotInclude,
    MustNotMatch,
)
from goldgate.checks.whole_trial import EndState, MaxCost, MaxSeconds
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
