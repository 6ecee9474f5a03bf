// anymetal._core. The public classes, in python/anymetal, are built on these.
#include <anymetal/anymetal.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <string>
#include <utility>

#include "core/compile/cache.h"
#include "core/compile/compiler_install.h"
#include "core/compile/coverage.h"
#include "core/device/profile.h"
#include "core/kernel/checks.h"
#include "core/library/command_block.h"
#include "core/library/library.h"
#include "python/arrays/describe.h"
#include "python/classes.h"
#include "python/errors.h"
#include "python/function.h"
#include "python/host.h"
#include "python/kernel_warnings.h"
#include "python/metallib.h"
#include "python/replay.h"
#include "python/strided.h"
#include "python/support.h"
#include "python/texture.h"

#include EMBEDDED_METALLIB_HEADER

namespace anymetal::python {
namespace {

core::LibraryBytes builtinBytes() {
  return core::LibraryBytes::fromStatic(
      {reinterpret_cast<const char*>(builtin::metallib_data), builtin::metallib_data_len});
}

// A pickle holds a library as plain values: its source, or its bytes and its device. The built-in
// one's bytes are left out.
py::tuple stateOf(const core::Library& library) {
  if (const core::LibraryBytes* bytes = library.bytes()) {
    const std::string& device = library.namedDevice();
    if (bytes->isStatic()) return py::make_tuple(py::none(), device);
    return py::make_tuple(py::bytes(bytes->read(0, bytes->size())), device);
  }
  const core::Source& source = *library.source();
  const CompileOptions& options = source.options;
  py::list folders;
  for (const std::string& folder : options.includeDirs) folders.append(py::bytes(folder));
  return py::make_tuple(py::bytes(source.text), py::bytes(source.name), options.device,
                        options.defines, folders, options.fastMath, options.languageVersion,
                        source.legacy);
}

core::Source sourceFromState(const py::tuple& state) {
  return {
      state[0].cast<std::string>(),
      state[1].cast<std::string>(),
      {state[2].cast<std::string>(), state[3].cast<std::map<std::string, std::string>>(),
       state[4].cast<std::vector<std::string>>(), state[5].cast<bool>(), state[6].cast<unsigned>()},
      state.size() > 7 && state[7].cast<bool>()};
}

template <typename... Arguments>
std::shared_ptr<core::Library> makeLibrary(Arguments... arguments) {
  const WithoutGil released;
  return std::make_shared<core::Library>(std::move(arguments)...);
}

std::shared_ptr<core::Library> libraryFromState(const py::tuple& state, core::Checks checks) {
  if (state.size() != 2) return makeLibrary(sourceFromState(state), checks);
  return makeLibrary(state[0].is_none()
                         ? builtinBytes()
                         : core::LibraryBytes::fromString(state[0].cast<std::string>()),
                     state[1].cast<std::string>(), checks);
}

// The arguments of each CompileWarning.
py::list warningsOf(const core::Library& library) {
  py::list warnings;
  for (const Warning& warning : library.warnings()) warnings.append(fieldsOf(warning));
  return warnings;
}

void defineLibrary(py::module_& module) {
  defineClass<core::LibraryBytes>(module, "LibraryBytes")
      .def_static("from_file",
                  [](const std::string& path) {
                    const WithoutGil released;
                    return core::LibraryBytes::fromFile(path);
                  })
      .def_static("from_bytes", &core::LibraryBytes::fromString)
      .def_static("builtin", &builtinBytes);

  defineClass<core::Checks>(module, "Checks")
      .def_static("_make", [](bool arguments, bool bounds,
                              bool sanitize) { return core::Checks{arguments, bounds, sanitize}; })
      .def("__reduce__", [](const core::Checks& self) {
        return py::make_tuple(py::type::of<core::Checks>(),
                              py::make_tuple(self.arguments, self.bounds, self.sanitize));
      });

  defineClass<core::Source>(module, "Source")
      .def_static("_make",
                  [](std::string text, const std::optional<std::string>& path, std::string device,
                     std::map<std::string, std::string> defines,
                     std::vector<std::string> includeDirs, bool fastMath, unsigned version) {
                    CompileOptions options{std::move(device), std::move(defines),
                                           std::move(includeDirs), fastMath, version};
                    return path ? core::Source::fromFile(*path, std::move(text), std::move(options))
                                : core::Source::fromText(std::move(text), std::move(options));
                  });

  defineClass<core::Library, std::shared_ptr<core::Library>>(module, "Library")
      .def_static("_make", &makeLibrary<core::Source, core::Checks>)
      .def_static("_make", &makeLibrary<core::LibraryBytes, std::string, core::Checks>)
      .def_static("from_state", &libraryFromState)
      .def_property_readonly("state", &stateOf)
      .def_property_readonly("checks", &core::Library::checks)
      .def_property_readonly("function_names", &core::Library::functionNames)
      .def_property_readonly("warnings", &warningsOf)
      .def_property_readonly("remarks",
                             [](const core::Library& self) { return toText(self.remarks()); });
}

py::tuple tupleOf(const core::Extent& extent) {
  return py::make_tuple(extent[0], extent[1], extent[2]);
}

// Pickle's oldest protocols would make an instance of pybind11's base class, which aborts.
void refusePickling(const py::module_& module) {
  const auto refuse = [](py::handle self) {
    throw py::type_error(std::string("cannot pickle a ") + Py_TYPE(self.ptr())->tp_name);
  };
  for (const auto& [name, type] : py::dict(module.attr("__dict__"))) {
    if (PyType_Check(type.ptr()) && !type.attr("__dict__").contains("__reduce__")) {
      type.attr("__reduce__") = py::cpp_function(refuse, py::is_method(type));
    }
  }
}

void defineRuntime(py::module_& module) {
  defineClass<core::Profile>(module, "Profile")
      .def_static("_make", [] { return std::make_unique<core::Profile>(); })
      .def("start", &core::Profile::start, py::call_guard<WithoutGil>())
      .def("stop",
           [](core::Profile& self) {
             KernelWarningScope::run([&] {
               const WithoutGil released;
               self.stop();
             });
           })
      .def("take_records", [](core::Profile& self) {
        const std::vector<core::DispatchRecord> taken = [&] {
          const WithoutGil released;
          return self.takeRecords();
        }();
        py::list records;
        for (const core::DispatchRecord& record : taken) {
          records.append(py::make_tuple(
              toText(record.kernel), record.device, tupleOf(record.grid.threads), record.seconds,
              tupleOf(record.grid.groupSize), record.end - record.seconds, record.thread));
        }
        return records;
      });
  module.def("devices", &devices, "The devices that can run kernels here, the default first.");
  module.def(
      "synchronize",
      [] {
        KernelWarningScope::run([] {
          const WithoutGil released;
          synchronize();
        });
      },
      "Wait for all work that has been dispatched.");
  module.def("start_gpu_trace", [](const std::string& path) {
    const WithoutGil released;
    core::CommandBlock::commitOpen();
    core::defaultDevice().startCapture(path);
  });
  module.def("stop_gpu_trace", [] {
    const WithoutGil released;
    core::CommandBlock::commitOpen();
    core::defaultDevice().stopCapture();
  });
  module.def("set_interpreter", [](std::string executable, std::string package,
                                   std::vector<std::string> searchPath) {
    core::setInterpreter({std::move(executable), std::move(package), std::move(searchPath)});
  });
  module.def("cache_summary", [] {
    const core::cache::Summary summary = core::cache::summarise();
    return py::make_tuple(toPath(summary.folder), summary.entries, summary.bytes, summary.limit);
  });
  module.def("probe_cache", &core::cache::probe);
  module.def("describe_device", [](const std::string& name) {
    const WithoutGil released;
    return core::deviceNamed(name).describe();
  });
  module.def("coverage_summary", [](const std::string& path) {
    const core::Trace trace = core::readCoverage(path);
    return py::make_tuple(toText(trace.table()), trace.percentRun());
  });
  module.def("sanitizes_everything", [] { return core::withEnvironment({}).sanitize; });
  module.def("clear_cache", &core::cache::clear);
}

}  // namespace
}  // namespace anymetal::python

PYBIND11_MODULE(_core, module) {
  namespace python = anymetal::python;
  pybind11::register_local_exception_translator(python::translate);
  module.attr("version") = ANYMETAL_VERSION;
  python::connectToCore();
  python::defineLibrary(module);
  python::defineFunction(module);
  python::Strided::define(module);
  python::defineArrays(module);
  python::defineTextures(module);
  python::defineRuntime(module);
  python::defineMetallib(module);
  python::defineReplay(module);
  python::refusePickling(module);
}
