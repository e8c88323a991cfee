#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "oarlock/optimize/formats/matpower.h"
#include "oarlock/optimize/grid/optimal_power_flow.h"

namespace oarlock::python {

using namespace optimize;

void bind_grid(nb::module_& module) {
  using Released = nb::call_guard<GilRelease>;

  nb::class_<grid::Case>(module, "Case")
      .def_ro("base_mva", &grid::Case::base_mva)
      .def_prop_ro("buses", [](const grid::Case& self) { return self.buses.size(); })
      .def_prop_ro("generators", [](const grid::Case& self) { return self.generators.size(); })
      .def_prop_ro("branches", [](const grid::Case& self) { return self.branches.size(); });
  module.def("read_matpower", read_matpower, Released(),
             nb::sig("def read_matpower(path: str, /) -> Case"));

  nb::class_<grid::OptimalPowerFlow>(module, "OptimalPowerFlow")
      .def(nb::init<const grid::Case&, const Device&>(), Released())
      .def_prop_ro("model", &grid::OptimalPowerFlow::model)
      .def("operating_point", [](const grid::OptimalPowerFlow& self, const Solution& solution) {
        const grid::OperatingPoint point = self.operating_point(solution);
        return std::map<std::string, OutputArray>{
            {"vm", to_numpy(point.vm)},       {"va", to_numpy(point.va)},
            {"pg", to_numpy(point.pg)},       {"qg", to_numpy(point.qg)},
            {"price", to_numpy(point.price)}, {"reactive_price", to_numpy(point.reactive_price)}};
      });
}

}  // namespace oarlock::python
