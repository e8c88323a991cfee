// Everything that a user of the optimizer needs.
#pragma once

#include "oarlock/core/error.h"
#include "oarlock/core/threads.h"
#include "oarlock/optimize/formats/matpower.h"
#include "oarlock/optimize/formats/nl.h"
#include "oarlock/optimize/grid/optimal_power_flow.h"
#include "oarlock/optimize/model.h"
#include "oarlock/optimize/model/oracle.h"
