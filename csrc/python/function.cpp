#include "python/function.h"

#include <pybind11/stl.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel/dtype.h"
#include "core/library/command_block.h"
#include "core/library/library.h"
#include "core/support/interrupt.h"
#include "python/call.h"
#include "python/classes.h"
#include "python/errors.h"
#include "python/kernel_warnings.h"
#include "python/value.h"

namespace anymetal::python {
namespace {

struct FunctionObject {
  PyObject head;
  Function* function;  // owned; null until __init__ has succeeded
};

py::handle functionType;

Function*& slotOf(py::handle self) {
  return reinterpret_cast<FunctionObject*>(self.ptr())->function;
}

void requireFunction(py::handle self) {
  if (!PyObject_TypeCheck(self.ptr(), reinterpret_cast<PyTypeObject*>(functionType.ptr()))) {
    throw py::type_error("expected a MetalShaderFunction, got " + typeName(self));
  }
}

Function& functionOf(py::handle self) {
  requireFunction(self);
  if (!slotOf(self)) throw py::type_error("this " + typeName(self) + " was never initialised");
  return *slotOf(self);
}

Function makeFunction(core::Library& library, const std::string& name, const py::dict& constants) {
  core::ConstantValues values;
  for (const auto& [key, value] : constants) {
    const core::Constant& constant = PyUnicode_Check(key.ptr())
                                         ? library.constant(name, key.cast<std::string>())
                                         : library.constant(name, key.cast<int64_t>());
    if (constant.isUnused()) continue;
    core::setConstant(values, constant, encodeValue(value, constant.type, ErrorContext(constant)));
  }
  const WithoutGil released;
  return {library.function(name, values), {}};
}

core::Pipeline& pipelineOf(py::handle self) {
  core::Function& function = *functionOf(self).core;
  const WithoutGil released;
  return function.pipeline();
}

py::list parametersOf(py::handle self) {
  py::list parameters;
  for (const core::Parameter& p : functionOf(self).core->kernel().parameters) {
    if (p.isBuiltIn()) continue;
    std::optional<std::string_view> access;
    if (p.isTexture()) access = core::nameOf(core::innermost(p.type).access);
    parameters.append(py::make_tuple(toText(p.name), p.role, p.index, toText(p.type.name),
                                     p.type.size, p.type.align, access));
  }
  return parameters;
}

void leaveBlock() {
  // The block, and the arrays that it holds, must outlive `released`.
  std::unique_ptr<core::CommandBlock> block;
  const WithoutGil released;
  block = core::CommandBlock::leave();
  if (block) block->wait();
}

void initialise(py::handle self, core::Library& library, const std::string& name,
                const py::dict& constants) {
  requireFunction(self);
  auto made = std::make_unique<Function>(makeFunction(library, name, constants));
  if (!slotOf(self)) slotOf(self) = made.release();  // another thread may be using an earlier one
}

void destroy(PyObject* self) {
  delete slotOf(self);
  freeObject(self);
}

PyObject* callSlot(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    KernelWarningScope::run([&] { call(functionOf(self), arguments, keywords); });
    return py::none();
  });
}

// `names` ends with null.
template <typename... Objects>
void parse(PyObject* arguments, PyObject* keywords, const char* format,
           std::array<const char*, sizeof...(Objects) + 1> names, Objects&... objects) {
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, format, const_cast<char**>(names.data()),
                                   &objects.ptr()...)) {
    throw py::error_already_set();
  }
}

PyObject* setArgMethod(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    py::handle index;
    py::handle value;
    py::handle offset;
    parse(arguments, keywords, "OO|O:set_arg", {"index", "value", "offset"}, index, value, offset);
    setArgument(functionOf(self), index, value, offset);
    return py::none();
  });
}

PyObject* dispatchMethod(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    LaunchOptions given;
    parse(arguments, keywords, "|OO$OO:dispatch",
          {"threads", "group_size", "groups", "threadgroup_memory"}, given.threads, given.groupSize,
          given.groups, given.threadgroupMemory);
    KernelWarningScope::run([&] { dispatch(functionOf(self), given); });
    return py::none();
  });
}

// The text starts with the signature, in the form that `inspect` reads.
PyMethodDef withKeywords(const char* name, PyCFunctionWithKeywords function, const char* text) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_VARARGS | METH_KEYWORDS, text};
}

void defineType(py::module_& module) {
  static std::array<PyMethodDef, 3> methods = {
      withKeywords("set_arg", setArgMethod,
                   "set_arg($self, /, index, value, offset=0)\n--\n\n"
                   "Bind an array, from `offset` bytes on, or a value, until the command block "
                   "ends."),
      withKeywords("dispatch", dispatchMethod,
                   "dispatch($self, /, threads=None, group_size=None, *, groups=None, "
                   "threadgroup_memory=None)\n--\n\n"
                   "Run the kernel on what is bound, inside a command block."),
      {}};
  std::array<PyType_Slot, 5> slots = {{{Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)},
                                       {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                       {Py_tp_call, reinterpret_cast<void*>(callSlot)},
                                       {Py_tp_methods, methods.data()},
                                       {}}};
  functionType = defineClass(module, {"anymetal._core.Function", sizeof(FunctionObject), 0,
                                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()});
}

template <typename Body, typename... Extras>
void addMethod(const char* name, Body body, const Extras&... extras) {
  functionType.attr(name) =
      py::cpp_function(body, py::name(name), py::is_method(functionType), extras...);
}

template <typename... Accessors>
void addProperty(const char* name, Accessors... accessors) {
  const py::handle property = reinterpret_cast<PyObject*>(&PyProperty_Type);
  functionType.attr(name) = property(py::cpp_function(accessors)...);
}

void defineProperties() {
  addProperty("name", [](py::handle self) { return functionOf(self).core->kernel().name; });
  addProperty("_takes_textures",
              [](py::handle self) { return functionOf(self).core->takesTextures(); });
  addProperty(
      "_tells_torch", [](py::handle self) { return functionOf(self).tellsTorch; },
      [](py::handle self, bool tells) { functionOf(self).tellsTorch = tells; });
  addProperty("max_threads_per_threadgroup",
              [](py::handle self) { return functionOf(self).core->maxThreadsPerGroup(); });
  addProperty("thread_execution_width",
              [](py::handle self) { return pipelineOf(self).executionWidth(); });
  addProperty("static_thread_group_memory_length",
              [](py::handle self) { return pipelineOf(self).facts().threadgroupBytes; });
}

void defineMethods() {
  using py::arg;
  addMethod("_initialise", &initialise);
  addMethod("_parameters", &parametersOf);
  addMethod(
      "compile",
      [](py::handle self, const std::optional<std::string>& device) {
        core::Function& function = *functionOf(self).core;
        const WithoutGil released;
        function.compile(device ? &core::deviceNamed(*device) : nullptr);
      },
      arg("device") = py::none(), "Lower the kernel now, without running it.");
  addMethod(
      "start_encoding",
      [](py::handle self) {
        core::CommandBlock::current(*functionOf(self).core, "start_encoding");
      },
      "Begin binding this function's arguments, inside a command block.");
  addMethod(
      "set_texture",
      [](py::handle self, py::handle index, py::handle texture) {
        setHandle(functionOf(self), core::ResourceKind::kTexture, index, texture);
      },
      arg("index"), arg("texture"), "Bind an array or a Texture, until the command block ends.");
  addMethod(
      "set_sampler",
      [](py::handle self, py::handle index, py::handle sampler) {
        setHandle(functionOf(self), core::ResourceKind::kSampler, index, sampler);
      },
      arg("index"), arg("sampler"), "Bind a Sampler, until the command block ends.");
  addMethod(
      "set_threadgroup_memory",
      [](py::handle self, py::handle index, py::handle bytes) {
        setThreadgroupMemory(functionOf(self).core, index, bytes);
      },
      arg("index"), arg("size"), "Size a threadgroup parameter, in bytes.");
  addMethod(
      "set_error_buffer_index",
      [](py::handle self, py::handle index) { setErrorBuffer(functionOf(self).core, index); },
      arg("index"), "Bind a c10::metal::ErrorMessages, which the block's end examines.");
}

void compileAll(const py::list& objects) {
  std::vector<std::shared_ptr<core::Function>> functions;
  for (const py::handle object : objects) functions.push_back(functionOf(object).core);
  const WithoutGil released;
  core::runInParallel(functions.size(), [&](size_t i) { functions[i]->compile(nullptr); });
}

}  // namespace

void defineFunction(py::module_& module) {
  defineType(module);
  defineProperties();
  defineMethods();
  module.def("compile_all", &compileAll);
  module.def("enter_block", &core::CommandBlock::enter);
  module.def("leave_block", [] { KernelWarningScope::run(leaveBlock); });
}

}  // namespace anymetal::python
