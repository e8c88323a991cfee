#include "oarlock/device/device.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "oarlock/core/error.h"
#include "oarlock/core/threads.h"

namespace oarlock::python {

using namespace nb::literals;

void bind_device(nb::module_& module) {
  const nb::exception<DeviceError> device_error(module, "DeviceError", PyExc_RuntimeError);

  nb::class_<Device>(module, "Device",
                     "A processor: 'serial' (one CPU thread), 'cpu' (all of them), or 'auto'.")
      .def(nb::init<std::string_view>(), "name"_a = "auto")
      .def_prop_ro("name", &Device::name, "The device's own name, never 'auto'.")
      .def(
          "__eq__", [](const Device& self, const Device& other) { return self == other; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.name())); })
      .def("__repr__", [](const Device& self) { return "Device('" + self.name() + "')"; });

  module.def("get_num_threads", num_threads, "The number of threads that the 'cpu' device uses.");
  module.def("set_num_threads", set_num_threads, "count"_a,
             "Sets the threads of work that starts later. Results do not depend on it.");
}

}  // namespace oarlock::python
