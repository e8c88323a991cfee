#include "oarlock/optimize/formats/nl.h"

#include <nanobind/stl/filesystem.h>

#include "bindings.h"

namespace oarlock::python {

void bind_nl(nb::module_& module) {
  using optimize::NlModel;
  nb::class_<NlModel>(module, "NlModel")
      .def_ro("model", &NlModel::model)
      .def_ro("x", &NlModel::x)
      .def_ro("rows", &NlModel::rows);
  module.def("read_nl", optimize::read_nl, Unlocked(),
             nb::sig("def read_nl(path: str, device: Device, /) -> NlModel"));
}

}  // namespace oarlock::python
