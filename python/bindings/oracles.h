#pragma once

#include "bindings.h"
#include "oarlock/optimize/model/oracle.h"

namespace oarlock::python {

void bind_oracles(nb::module_& module);

}  // namespace oarlock::python
