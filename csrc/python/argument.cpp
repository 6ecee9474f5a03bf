#include "python/argument.h"

#include <anymetal/error.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "core/binding.h"
#include "core/text.h"
#include "python/subject.h"
#include "python/value.h"

namespace anymetal::python {
namespace {

using core::Parameter;
using core::Scalar;
using core::Type;
using Kind = core::Type::Kind;

constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kCasts = {{
    {"fp16", "half"},
    {"bf16", "bfloat"},
    {"fp32", "float"},
    {"int8", "char"},
    {"uint8", "uchar"},
    {"int16", "short"},
    {"uint16", "ushort"},
    {"int32", "int"},
    {"uint32", "uint"},
    {"int64", "long"},
    {"uint64", "ulong"},
}};

// The scalar, vector or struct that arrays and matrices are made of.
const Type& innermost(const Parameter& parameter) {
  const Type* type = &parameter.type;
  while (type->element) type = type->element.get();
  return *type;
}

bool isBytePointer(const Parameter& parameter) {
  const Type& type = innermost(parameter);
  return (!parameter.reference || parameter.type.element) && type.kind == Kind::kScalar &&
         type.scalar.isInteger() && type.size == 1;
}

bool takesAnyDtype(const Parameter& parameter) {
  const Kind kind = innermost(parameter).kind;
  return (kind != Kind::kScalar && kind != Kind::kVector) || isBytePointer(parameter);
}

bool matches(Dtype dtype, const Type& type) {
  if (dtype.kind == Dtype::Kind::kComplex) {
    return type.kind == Kind::kVector && type.count % 2 == 0 && dtype.scalar == type.scalar;
  }
  if (dtype.kind != Dtype::Kind::kNumber) return false;
  return dtype.scalar == type.scalar || (dtype.scalar.isInteger() && type.scalar.isInteger() &&
                                         dtype.scalar.bytes == type.scalar.bytes);
}

bool isPaddedTriple(const Type& type) {
  return type.kind == Kind::kVector && type.count == 3 &&
         type.size > type.count * type.scalar.bytes;
}

void checkDtype(const Parameter& parameter, const Array& array, py::handle object,
                const Subject& subject) {
  const Type& type = innermost(parameter);
  if (matches(array.dtype, type) || takesAnyDtype(parameter)) return;
  subject.refuse<ArgumentTypeError>("expects an array of ",
                                    numpyName({Dtype::Kind::kNumber, type.scalar}), ", got ",
                                    array.dtypeName(object));
}

[[noreturn]] void refuseStrides(const Subject& subject) {
  subject.refuse<ArgumentError>("expects a contiguous array in row-major order, got one with ",
                                "other strides: pass a contiguous copy, or anymetal.strided(x) if ",
                                "the kernel handles strides itself");
}

void checkLayout(const Parameter& parameter, const Array& array, bool anyStrides,
                 const Subject& subject) {
  if (!array.contiguous) {
    if (anyStrides) return;
    refuseStrides(subject);
  }
  const Type& type = innermost(parameter);
  if (array.lastExtent == 3 && isPaddedTriple(type)) {
    subject.refuse<ArgumentTypeError>(
        "expects rows of 4, as ", type.name, " takes ", type.size,
        " bytes, got an array with rows of 3: declare it with packed_", type.name,
        ", or pad the rows");
  }
}

bool isNumpyScalar(py::handle object) {
  PyObject* bases = Py_TYPE(object.ptr())->tp_mro;
  for (Py_ssize_t i = 0; bases && i < PyTuple_GET_SIZE(bases); ++i) {
    const auto* base = reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(bases, i));
    if (std::string_view(base->tp_name) == "numpy.generic") return true;
  }
  return false;
}

std::string encodeDeclared(const Parameter& parameter, py::handle object, const Subject& subject) {
  // PyTorch's callers pass a list of one number as readily as the number.
  const bool boxed = parameter.type.kind == Kind::kScalar &&
                     (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) &&
                     py::len(object) == 1;
  return parameter.reference && !boxed ? encodeValue(object, parameter.type, subject)
                                       : encodeValues(object, parameter.type, subject);
}

// The declared type decides. A cast matters only where that says little, or is overruled by name.
std::string encode(const Parameter* parameter, py::handle object, const Cast& cast, bool strict,
                   const Subject& subject) {
  if (!parameter || parameter->type.kind == Kind::kVoid) {
    return encodeUntyped(object, cast.scalar, subject);
  }
  const Type& type = innermost(*parameter);
  if (!cast.scalar || *cast.scalar == type.scalar || PyDict_Check(object.ptr())) {
    return encodeDeclared(*parameter, object, subject);
  }
  if (cast.forAll && !isBytePointer(*parameter)) return encodeDeclared(*parameter, object, subject);
  const Dtype dtype = {Dtype::Kind::kNumber, *cast.scalar};
  if (strict && !takesAnyDtype(*parameter) && !matches(dtype, type)) {
    subject.refuse<ArgumentTypeError>("expects ", numpyName({Dtype::Kind::kNumber, type.scalar}),
                                      ", but arg_casts makes it ", numpyName(dtype));
  }
  return encodeUntyped(object, cast.scalar, subject);
}

// A NumPy scalar or an array of no dimensions keeps its own type where the parameter names none,
// or names the same.
bool keepsItsBytes(const Parameter* parameter, const Array& array, const Cast& cast) {
  if (cast.scalar && array.dtype.kind == Dtype::Kind::kNumber) return false;
  if (!parameter) return true;
  if (parameter->type.kind == Kind::kScalar && array.dtype.kind == Dtype::Kind::kNumber &&
      array.dtype.scalar == parameter->type.scalar &&
      array.dtype.scalar.kind != core::ScalarKind::kBool) {
    return true;
  }
  const Kind kind = innermost(*parameter).kind;
  if (kind == Kind::kVoid || kind == Kind::kStruct) return true;
  return isBytePointer(*parameter) &&
         (array.dtype.kind != Dtype::Kind::kNumber || array.dtype.scalar.isReal());
}

[[noreturn]] void refuseExtra(const core::Kernel& kernel, unsigned index, py::handle object) {
  std::vector<std::string> known;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.isBuffer()) known.push_back(core::concat(parameter.index, ": ", parameter.name));
  }
  throw ArgumentTypeError(core::concat(
      kernel.name, "(): argument ", index, " (", typeName(object), ") is extra: no parameter has ",
      "that buffer index; the kernel takes ", known.empty() ? "none" : core::quotedList(known)));
}

bool isAllPointers(const Type& type) {
  if (type.element) return isAllPointers(*type.element);
  const auto qualifies = [](const core::Field& field) { return isAllPointers(field.type); };
  return type.kind == Kind::kPointer ||
         (!type.fields.empty() && std::all_of(type.fields.begin(), type.fields.end(), qualifies));
}

// A parameter of no type, or of 64-bit integers, takes addresses or numbers. The list tells which.
bool takesTable(core::Function& function, const Parameter* parameter, py::handle list,
                const Subject& subject) {
  if (parameter) {
    if (isAllPointers(parameter->type)) return true;
    const Type& type = innermost(*parameter);
    const bool wide = type.kind == Kind::kScalar && type.scalar.isInteger() && type.size == 8;
    if (!wide && type.kind != Kind::kVoid) return false;
  }
  if (py::len(list) == 0) return false;
  const py::object first = list[py::int_(0)];
  if (py::type::handle_of(first).is(Strided::type)) return true;
  if (PyLong_Check(first.ptr()) || PyFloat_Check(first.ptr())) return false;
  Array array;
  return array.take(first, subject, &function.arrayDevice()) && array.dimensions > 0;
}

core::Binding tableEntry(core::Function& function, py::handle object, const ArgumentRules& rules,
                         const Subject& subject) {
  if (object.is_none()) return {core::Binding::Kind::kNothing, {}, 0};
  const bool strided = py::type::handle_of(object).is(Strided::type);
  if (strided) object = object.cast<const Strided&>().array;
  const std::shared_ptr<Array> array = makeSharedArray();
  if (!array->take(object, subject, &function.arrayDevice())) {
    subject.refuse<ArgumentTypeError>("expects an array or None, got ", typeName(object));
  }
  if (function.strict() && !array->contiguous && !strided && !rules.anyStrides) {
    refuseStrides(subject);
  }
  core::Binding binding;
  array->fill(binding);
  binding.memory.owner = array;
  return binding;
}

}  // namespace

bool convertTable(core::Function& function, unsigned index, py::handle object,
                  const ArgumentRules& rules, core::Binding& table) {
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) return false;
  const Parameter* parameter = function.parameterAt(index);
  if (!parameter && function.strict()) refuseExtra(function.kernel(), index, object);
  const Subject subject(function.kernel(), parameter, index);
  if (!takesTable(function, parameter, object, subject)) return false;
  std::vector<core::Binding> arrays;
  for (const py::handle item : owned(PySequence_Tuple(object.ptr()))) {
    arrays.push_back(tableEntry(function, item, rules, Subject(subject, arrays.size())));
  }
  table = core::makeTable(function.kernel(), parameter, std::move(arrays));
  return true;
}

Scalar Cast::named(const core::Kernel& kernel, py::handle name) {
  if (!PyUnicode_Check(name.ptr())) {
    throw ArgumentTypeError(core::concat(kernel.name, "(): arg_casts expects a str, or a dict of ",
                                         "them by index, got ", typeName(name)));
  }
  std::vector<std::string> known;
  for (const auto& [cast, metalName] : kCasts) {
    const std::optional<Scalar> scalar = core::scalarNamed(metalName);
    if (scalar && cast == textOf(name)) return *scalar;
    known.emplace_back(cast);
  }
  throw ArgumentError(core::concat(kernel.name, "(): arg_casts has no type '", textOf(name), "'; ",
                                   core::suggest(textOf(name), known)));
}

core::Binding::Kind convertArgument(core::Function& function, unsigned index, py::handle object,
                                    const ArgumentRules& rules, Array& array, std::string& value) {
  using Result = core::Binding::Kind;
  if (object.is_none()) return Result::kNothing;
  const Parameter* parameter = function.parameterAt(index);
  if (!parameter && function.strict()) refuseExtra(function.kernel(), index, object);
  const Subject subject(function.kernel(), parameter, index);

  const bool strided = py::type::handle_of(object).is(Strided::type);
  if (strided) object = object.cast<const Strided&>().array;

  PyObject* raw = object.ptr();
  const bool plain = PyLong_CheckExact(raw) || PyFloat_CheckExact(raw) || PyBool_Check(raw) ||
                     PyTuple_Check(raw) || PyList_Check(raw) || PyDict_Check(raw);
  if (plain || !array.take(object, subject, &function.arrayDevice())) {
    if (!plain && !PyNumber_Check(raw) && (PyUnicode_Check(raw) || !PySequence_Check(raw))) {
      subject.refuse<ArgumentTypeError>("expects an array, a number, a list or a dict, got ",
                                        typeName(object));
    }
    value = encode(parameter, object, rules.cast, function.strict(), subject);
    return Result::kValue;
  }

  const bool isConstant = parameter && parameter->mayBeConstant();
  if (array.dimensions == 0 && array.data && (isConstant || isNumpyScalar(object))) {
    if (keepsItsBytes(parameter, array, rules.cast)) {
      value.assign(reinterpret_cast<const char*>(array.data), array.itemBytes);
    } else {
      value = encode(parameter, object, rules.cast, function.strict(), subject);
    }
    return Result::kValue;
  }
  if (!parameter) return Result::kArray;
  if (function.strict()) checkDtype(*parameter, array, object, subject);

  // Three numbers are all that there is to one float3, so its padding is supplied.
  const Type& type = parameter->type;
  const bool single = parameter->reference || (parameter->uncertain && array.dimensions == 1);
  if (array.elements == 3 && array.contiguous && single && isPaddedTriple(type) &&
      (isConstant || parameter->isConst) && array.itemBytes == type.scalar.bytes) {
    if (!array.data) return Result::kArray;  // the device pads what it binds
    value.assign(reinterpret_cast<const char*>(array.data), 3 * array.itemBytes);
    value.resize(type.size);
    return Result::kValue;
  }
  if (function.strict()) checkLayout(*parameter, array, strided || rules.anyStrides, subject);
  return Result::kArray;
}

}  // namespace anymetal::python
