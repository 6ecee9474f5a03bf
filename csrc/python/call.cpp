#include "python/call.h"

#include <anymetal/error.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/device/binding.h"
#include "core/device/error_buffer.h"
#include "core/device/texture_binding.h"
#include "core/library/command_block.h"
#include "core/support/text.h"
#include "python/argument.h"
#include "python/arrays/array.h"
#include "python/arrays/bound_tensors.h"
#include "python/arrays/cupy.h"
#include "python/arrays/tensors.h"
#include "python/reused_bindings.h"
#include "python/texture.h"

namespace anymetal::python {
namespace {

using core::Binding;
using core::CommandBlock;
using core::concat;
using core::Kernel;
using core::kMaxBindings;
using core::Parameter;
using core::ResourceKind;

bool given(py::handle option) { return option && !option.is_none(); }

// Saturates, so that a huge number meets the check that knows the limit.
int64_t integerOf(const Kernel& kernel, py::handle object, const char* what) {
  PyObject* index = PyNumber_Index(object.ptr());
  if (!index) {
    takeErrorText();
    throw ArgumentTypeError(
        concat(kernel.name, "(): ", what, " expects an integer, got ", typeName(object)));
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(owned(index).ptr(), &overflow);
  if (overflow != 0) return overflow > 0 ? INT64_MAX : INT64_MIN;
  return number;
}

uint64_t sizeOf(const Kernel& kernel, py::handle object, const char* what) {
  const int64_t number = integerOf(kernel, object, what);
  if (number < 0) {
    throw ArgumentError(concat(kernel.name, "(): ", what, " must be at least 0, got ", number));
  }
  return static_cast<uint64_t>(number);
}

core::WideExtent extentOf(const Kernel& kernel, py::handle object, const char* what) {
  core::WideExtent extent = {1, 1, 1};
  const bool listed = PySequence_Check(object.ptr()) && !PyUnicode_Check(object.ptr());
  const Py_ssize_t count = listed ? PySequence_Size(object.ptr()) : -1;
  if (count < 0) {
    if (listed) takeErrorText();  // an array of no dimensions
    extent[0] = sizeOf(kernel, object, what);
    return extent;
  }
  if (count < 1 || count > 3) {
    throw ArgumentError(concat(kernel.name, "(): ", what, " has 1 to 3 dimensions, got ", count));
  }
  for (Py_ssize_t axis = 0; axis < count; ++axis) {
    extent[static_cast<size_t>(axis)] =
        sizeOf(kernel, owned(PySequence_GetItem(object.ptr(), axis)), what);
  }
  return extent;
}

core::GridRequest requestOf(const Kernel& kernel, const LaunchOptions& options,
                            const std::optional<core::WideExtent>& defaultThreads) {
  core::GridRequest request;
  request.countsGroups = given(options.groups);
  if (request.countsGroups && given(options.threads)) {
    throw ArgumentError(kernel.name + "(): give either threads or groups, not both");
  }
  if (request.countsGroups) {
    request.size = extentOf(kernel, options.groups, "groups");
  } else if (given(options.threads)) {
    request.size = extentOf(kernel, options.threads, "threads");
  } else if (defaultThreads) {
    request.size = *defaultThreads;
  } else {
    throw ArgumentTypeError(kernel.name +
                            "(): give threads or groups, as there is no array to size the grid by");
  }
  if (given(options.groupSize))
    request.groupSize = extentOf(kernel, options.groupSize, "group_size");
  return request;
}

// The index of a parameter, which `key` gives by number or by name.
unsigned indexOf(const Kernel& kernel, py::handle key, ResourceKind kind = ResourceKind::kBuffer) {
  if (!PyUnicode_Check(key.ptr())) {
    return core::checkedIndex(kernel, integerOf(kernel, key, "an index"), kind);
  }
  const std::string_view name = textOf(key);
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.resource == kind && parameter.name == name) return parameter.index;
  }
  std::vector<std::string> known;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.resource == kind) known.push_back(parameter.name);
  }
  throw ArgumentTypeError(concat(kernel.name, "() has no ", core::tableOf(kind).attribute,
                                 " parameter '", name, "'; ", core::suggest(name, known)));
}

void sizeOneThreadgroup(const core::Function& function, core::Bindings& bindings, py::handle key,
                        py::handle size) {
  const Kernel& kernel = function.kernel();
  const unsigned index = indexOf(kernel, key, ResourceKind::kThreadgroupMemory);
  const uint64_t bytes = sizeOf(kernel, size, "threadgroup_memory");
  const auto isIt = [&](const Parameter& p) { return p.isThreadgroupMemory() && p.index == index; };
  if (function.checksArguments() &&
      std::none_of(kernel.parameters.begin(), kernel.parameters.end(), isIt)) {
    throw ArgumentTypeError(concat(kernel.name, "(): threadgroup memory at index ", index,
                                   " is extra: no parameter has that threadgroup index"));
  }
  core::setThreadgroupBytes(kernel, bindings, index, bytes);
}

void sizeThreadgroups(const core::Function& function, core::Bindings& bindings, py::handle sizes) {
  if (PyDict_Check(sizes.ptr())) {
    for (const py::handle entry : owned(PyDict_Items(sizes.ptr()))) {
      sizeOneThreadgroup(function, bindings, PyTuple_GET_ITEM(entry.ptr(), 0),
                         PyTuple_GET_ITEM(entry.ptr(), 1));
    }
    return;
  }
  const Kernel& kernel = function.kernel();
  const uint64_t bytes = sizeOf(kernel, sizes, "threadgroup_memory");
  bool any = false;
  for (const Parameter& parameter : kernel.parameters) {
    if (!parameter.isThreadgroupMemory()) continue;
    core::setThreadgroupBytes(kernel, bindings, parameter.index, bytes);
    any = true;
  }
  if (any || bytes == 0) return;
  core::setThreadgroupBytes(kernel, bindings, 0, bytes);
  if (function.checksArguments()) {
    throw ArgumentTypeError(
        kernel.name + "(): threadgroup_memory is extra: the kernel has no threadgroup parameter");
  }
}

// Telling apart parameters that share an index needs the compiler, which must not hold the GIL.
void resolveIndices(core::Function& function) {
  if (!function.sharesIndices()) return;
  const WithoutGil released;
  function.pipeline();
}

// Calls `launch`, and tells torch of what that writes. A kernel that fails may have written too.
template <typename Work>
void launchOn(const BoundTensors& bound, const Function& self, const core::Bindings& bindings,
              const Work& launch) {
  if (bound.empty() || !self.tellsTorch) return launch();
  tensors::refuseTracing(self.core->kernel());
  try {
    launch();
  } catch (const KernelError&) {
    bound.bumpWritten(*self.core, bindings);
    throw;
  }
  bound.bumpWritten(*self.core, bindings);
}

// Between set_arg and dispatch the program has run, and may have changed what it bound.
BoundTensors checkAgain(core::Function& function, const core::Bindings& bindings) {
  BoundTensors bound;
  const Kernel& kernel = function.kernel();
  core::forEachResource(kernel, bindings,
                        [&](const Binding& binding, size_t position, size_t entry) {
                          const Parameter& parameter = kernel.parameters[position];
                          if (binding.table) bound.addTable(parameter.index, binding);
                          const Array* array = sharedArrayOf(binding);
                          if (!array) return;
                          const ErrorContext context(kernel, &parameter, parameter.index);
                          const char* call = parameter.isTexture() ? "set_texture" : "set_arg";
                          array->requireUnmoved(entry ? ErrorContext(context, entry - 1) : context,
                                                function.arrayDevice(), call);
                          if (parameter.isTexture()) {
                            bound.addTexture(binding);
                          } else if (entry == 0) {
                            bound.add(parameter.index, *array);
                          }
                        });
  return bound;
}

// Room for a call's arrays. Unlike with an array of optionals, the unused ones are never zeroed.
class Arrays {
 public:
  Arrays() {}  // NOLINT(*-use-equals-default,*-member-init): the union is made piece by piece
  Arrays(const Arrays&) = delete;
  Arrays& operator=(const Arrays&) = delete;
  ~Arrays() { std::destroy_n(items_, count_); }

  Array& add() { return *new (items_ + count_++) Array; }

 private:
  size_t count_ = 0;
  union {
    Array items_[kMaxBindings];
  };
};

// One fn(...). A usual call allocates nothing.
class Call {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): small_ is written before it is read
  explicit Call(Function& self) : self_(self), function_(*self.core), kernel_(function_.kernel()) {}

  void readArguments(PyObject* arguments) {
    if (function_.takesTextures()) return readInDeclaredOrder(arguments);
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    if (count > kMaxBindings) {
      throw ArgumentError(concat(kernel_.name, "(): a kernel takes at most ", kMaxBindings,
                                 " buffers, got ", count, " arguments"));
    }
    for (; end_ < count; ++end_) objects_[end_] = PyTuple_GET_ITEM(arguments, end_);
  }

  void readKeywords(PyObject* keywords) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &key, &value);) {
      if (py::handle* option = optionNamed(textOf(key))) {
        *option = value;
        continue;
      }
      give(parameterNamed(key), value);
    }
  }

  void run() {
    resolveIndices(function_);
    if (given(casts_)) readCasts();
    bindBuffers();
    for (const auto& [parameter, object] : handles_) bindHandles(*parameter, object);
    const Binding* errors = given(errorIndex_) ? &bindErrorBuffer() : nullptr;
    if (given(options_.threadgroupMemory)) {
      sizeThreadgroups(function_, bindings_.all(), options_.threadgroupMemory);
    }
    const bool isSized = given(options_.threads) || given(options_.groups);
    const std::optional<core::WideExtent> threads = isSized ? std::nullopt : defaultGrid();
    if (!isSized && !threads) {
      // There is no grid, so requestOf() will throw. A missing argument is the likelier mistake, so
      // an empty dispatch, which runs nothing, gets to report that first.
      launch({{0, 1, 1}, false, std::nullopt});
    }
    const core::GridRequest request = requestOf(kernel_, options_, threads);
    launchOn(tensors_, self_, bindings_.all(), [&] { launch(request); });
    if (const auto text = errors ? core::reportedErrors(*errors) : std::nullopt) {
      throw KernelError(*text);
    }
  }

 private:
  static constexpr std::array<std::string_view, 6> kOptions = {
      "threads", "group_size", "groups", "threadgroup_memory", "arg_casts", "error_buf_idx"};

  void bindBuffers() {
    const cupy::OneCall oneCall;
    for (unsigned index = 0; index < end_; ++index) {
      if (objects_[index]) bind(index);
    }
  }

  py::handle* optionNamed(std::string_view name) {
    const std::array<py::handle*, kOptions.size()> options = {
        &options_.threads, &options_.groupSize, &options_.groups, &options_.threadgroupMemory,
        &casts_,           &errorIndex_};
    for (size_t i = 0; i < kOptions.size(); ++i) {
      if (kOptions[i] == name) return options[i];
    }
    return nullptr;
  }

  static bool takesArgument(const Parameter& parameter) {
    return !parameter.isBuiltIn() && !parameter.isThreadgroupMemory();
  }

  // Buffers, textures and samplers each count from 0, so an argument's place cannot be its index.
  void readInDeclaredOrder(PyObject* arguments) {
    resolveIndices(function_);
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    Py_ssize_t taken = 0;
    for (const Parameter& parameter : kernel_.parameters) {
      if (!takesArgument(parameter) || taken == count) continue;
      const py::handle object = PyTuple_GET_ITEM(arguments, taken++);
      if (isChosen(parameter)) give(parameter, object);
    }
    if (taken == count || !function_.checksArguments()) return;
    throw ArgumentTypeError(concat(
        kernel_.name, "(): argument ", taken, " (", typeName(PyTuple_GET_ITEM(arguments, taken)),
        ") is extra: the kernel takes ", core::quotedList(namesTaken())));
  }

  // Function constants choose among parameters that share an index.
  bool isChosen(const Parameter& parameter) {
    return !function_.sharesIndices() || !parameter.resource ||
           function_.parameterAt(*parameter.resource, parameter.index) == &parameter;
  }

  void give(const Parameter& parameter, py::handle object) {
    if (parameter.isBuffer()) {
      if (objects_[parameter.index]) refuseTwice(parameter.index);
      objects_[parameter.index] = object;
      end_ = std::max(end_, parameter.index + 1);
      return;
    }
    for (const auto& earlier : handles_) {
      if (earlier.first != &parameter) continue;
      throw ArgumentTypeError(describe(kernel_, parameter) + " is given twice");
    }
    if (isChosen(parameter)) handles_.emplace_back(&parameter, object);
  }

  void bindHandles(const Parameter& parameter, py::handle object) {
    core::Bindings& all = bindings_.all();
    core::BindingList& list = parameter.isTexture() ? all.textures : all.samplers;
    unsigned index = parameter.index;
    for (Binding& binding : convertHandles(function_, parameter, object)) {
      tensors_.addTexture(binding);
      list.slot(index++) = std::move(binding);
    }
  }

  std::optional<core::WideExtent> defaultGrid() {
    if (function_.takesTextures()) {
      const bool hasArray = firstElements_.has_value();
      if (const auto grid = core::gridOfTextures(kernel_, bindings_.all(), hasArray)) return grid;
    }
    if (!firstElements_) return std::nullopt;
    return core::WideExtent{*firstElements_, 1, 1};
  }

  std::vector<std::string> namesTaken() const {
    std::vector<std::string> names;
    for (const Parameter& parameter : kernel_.parameters) {
      if (takesArgument(parameter)) names.push_back(parameter.name);
    }
    return names;
  }

  const Parameter& parameterNamed(py::handle key) const {
    const std::string_view name = textOf(key);
    for (const Parameter& parameter : kernel_.parameters) {
      if (parameter.name != name) continue;
      if (takesArgument(parameter)) return parameter;
      throw ArgumentTypeError(describe(kernel_, parameter) +
                              (parameter.isThreadgroupMemory() ? " is sized by threadgroup_memory"
                                                               : " is supplied by the device"));
    }
    std::vector<std::string> known = namesTaken();
    known.insert(known.end(), kOptions.begin(), kOptions.end());
    throw ArgumentTypeError(concat(kernel_.name, "() got an unexpected keyword argument '", name,
                                   "'; ", core::suggest(name, known)));
  }

  [[noreturn]] void refuseTwice(unsigned index) {
    resolveIndices(function_);
    ErrorContext(kernel_, function_.parameterAt(index), index)
        .refuse<ArgumentTypeError>("is given twice");
  }

  void readCasts() {
    if (!PyDict_Check(casts_.ptr())) {
      castList_.assign(kMaxBindings, {Cast::named(kernel_, casts_), true});
      return;
    }
    castList_.resize(kMaxBindings);
    for (const auto& [key, name] : py::reinterpret_borrow<py::dict>(casts_)) {
      castList_[indexOf(kernel_, key)] = {Cast::named(kernel_, name), false};
    }
  }

  void bind(unsigned index) {
    Binding& binding = bindings_.buffer(index);
    const ArgumentRules rules = {false, castList_.empty() ? Cast() : castList_[index]};
    if (convertTable(self_, index, objects_[index], rules, binding)) {
      tensors_.addTable(index, binding);
      if (function_.takesTextures()) check(index);
      return;
    }
    Array& array = arrays_.add();
    std::string value;
    binding.kind = convertArgument(self_, index, objects_[index], rules, array, value);
    if (binding.kind == Binding::Kind::kArray) {
      array.fill(binding);
      tensors_.add(index, array);
      if (!firstElements_) firstElements_ = array.elements;
    } else if (binding.kind == Binding::Kind::kValue) {
      place(binding, value);
    }
    check(index);
  }

  void place(Binding& binding, const std::string& value) {
    if (value.size() >= small_.size() - smallUsed_) {
      binding = core::copyOfValue(value.data(), value.size());
      return;
    }
    const void* copy = std::memcpy(small_.data() + smallUsed_, value.data(), value.size());
    binding.view = core::BufferView::ofHost(copy, value.size());
    smallUsed_ += (value.size() / core::kValueAlignment + 1) * core::kValueAlignment;
  }

  void check(unsigned index) {
    if (const Parameter* parameter = function_.parameterAt(index)) {
      core::checkBinding(kernel_, *parameter, bindings_.buffer(index), function_.checksArguments());
    }
  }

  const Binding& bindErrorBuffer() {
    const unsigned index = indexOf(kernel_, errorIndex_);
    if (given(objects_[index])) refuseTwice(index);
    const auto isOnCuda = [](const Binding& binding) {
      return bool(binding.view.allocation.foreign);
    };
    const Binding* first = bindings_.all().buffers.data();
    bindings_.buffer(index) = std::any_of(first, first + end_, isOnCuda) && !function_.isSanitized()
                                  ? core::devicesErrorBuffer()
                                  : core::makeErrorBuffer();
    check(index);
    return bindings_.buffer(index);
  }

  void launch(const core::GridRequest& request) {
    waitForFrameworks(kernel_, bindings_.all());
    const WithoutGil released;
    CommandBlock::dispatchAndFinish(function_, bindings_.all(), request);
  }

  alignas(core::kValueAlignment) std::array<std::byte, 16 * core::kValueAlignment> small_;
  size_t smallUsed_ = 0;
  Function& self_;
  core::Function& function_;
  const Kernel& kernel_;
  LaunchOptions options_;
  py::handle casts_;
  py::handle errorIndex_;
  std::vector<Cast> castList_;
  std::array<py::handle, kMaxBindings> objects_;  // by buffer index
  unsigned end_ = 0;
  std::vector<std::pair<const Parameter*, py::handle>> handles_;  // textures and samplers
  std::optional<uint64_t> firstElements_;
  Arrays arrays_;
  BoundTensors tensors_;
  ReusedBindings bindings_;
};

}  // namespace

void call(Function& self, PyObject* arguments, PyObject* keywords) {
  Call frame(self);
  frame.readArguments(arguments);
  if (keywords) frame.readKeywords(keywords);
  frame.run();
}

void setArgument(Function& self, py::handle index, py::handle object, py::handle offset) {
  const std::shared_ptr<core::Function>& function = self.core;
  CommandBlock& block = CommandBlock::current(*function, "set_arg");
  const Kernel& kernel = function->kernel();
  const unsigned slot = indexOf(kernel, index);
  const uint64_t skipped = offset ? sizeOf(kernel, offset, "offset") : 0;
  resolveIndices(*function);

  Binding binding;
  if (skipped == 0 && convertTable(self, slot, object, {true, {}}, binding)) {
    block.bind(function, slot, std::move(binding));
    return;
  }
  const std::shared_ptr<Array> array = makeSharedArray();
  std::string value;
  binding.kind = convertArgument(self, slot, object, {true, {}}, *array, value);
  if (binding.kind == Binding::Kind::kArray) {
    array->fill(binding);
    binding.view.allocation.owner = array;
    core::advance(kernel, slot, binding, skipped);
  } else if (skipped > 0) {
    ErrorContext(kernel, function->parameterAt(slot), slot)
        .refuse<ArgumentTypeError>("expects an array to go with an offset, got ", typeName(object));
  } else if (binding.kind == Binding::Kind::kValue) {
    binding = core::copyOfValue(value.data(), value.size());
  }
  block.bind(function, slot, std::move(binding));
}

void setHandle(Function& self, ResourceKind kind, py::handle index, py::handle object) {
  const std::shared_ptr<core::Function>& function = self.core;
  const bool isTexture = kind == ResourceKind::kTexture;
  CommandBlock& block = CommandBlock::current(*function, isTexture ? "set_texture" : "set_sampler");
  const Kernel& kernel = function->kernel();
  unsigned slot = indexOf(kernel, index, kind);
  resolveIndices(*function);
  const Parameter* parameter = function->parameterAt(kind, slot);
  if (!parameter) {
    if (!function->checksArguments()) return;
    const char* noun = core::tableOf(kind).attribute;
    throw ArgumentTypeError(concat(kernel.name, "(): ", noun, " ", slot,
                                   " is extra: no parameter has that ", noun, " index"));
  }
  // A number names one element of an array, unless a list goes with the first.
  const bool isList = PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
  if (parameter->isArrayOfHandles() && !PyUnicode_Check(index.ptr()) &&
      (!isList || slot != parameter->index)) {
    const ErrorContext context(kernel, parameter, slot);
    block.bindHandle(function, kind, slot,
                     convertHandle(*function, core::innermost(parameter->type), object,
                                   {context, slot - parameter->index}));
    return;
  }
  std::vector<Binding> bindings = convertHandles(*function, *parameter, object);
  bindings.resize(parameter->indexCount());
  for (Binding& binding : bindings) block.bindHandle(function, kind, slot++, std::move(binding));
}

void setErrorBuffer(const std::shared_ptr<core::Function>& function, py::handle index) {
  CommandBlock& block = CommandBlock::current(*function, "set_error_buffer_index");
  resolveIndices(*function);
  block.bindErrorBuffer(function, indexOf(function->kernel(), index));
}

void setThreadgroupMemory(const std::shared_ptr<core::Function>& function, py::handle index,
                          py::handle bytes) {
  CommandBlock& block = CommandBlock::current(*function, "set_threadgroup_memory");
  sizeOneThreadgroup(*function, block.bindingsOf(function), index, bytes);
}

void dispatch(const Function& self, const LaunchOptions& options) {
  const std::shared_ptr<core::Function>& function = self.core;
  CommandBlock& block = CommandBlock::current(*function, "dispatch");
  const core::GridRequest request = requestOf(function->kernel(), options, std::nullopt);
  core::Bindings& bindings = block.bindingsOf(function);
  if (given(options.threadgroupMemory)) {
    sizeThreadgroups(*function, bindings, options.threadgroupMemory);
  }
  launchOn(checkAgain(*function, bindings), self, bindings, [&] {
    waitForFrameworks(function->kernel(), bindings);
    const WithoutGil released;
    block.dispatch(function, bindings, request);
  });
}

}  // namespace anymetal::python
