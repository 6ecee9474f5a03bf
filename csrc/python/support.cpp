#include "python/support.h"

#include <unistd.h>

namespace anymetal::python {
namespace {

// While Python exits, it ends a daemon thread that asks for the GIL by unwinding its stack. That
// would release arrays without the GIL, or abort in a destructor. So the thread stops here.
struct HaltIfUnwound {
  bool armed = true;

  ~HaltIfUnwound() {
    while (armed) pause();  // NOLINT(bugprone-infinite-loop)
  }
};

[[gnu::noinline]] void restoreThread(PyThreadState* state) {
  HaltIfUnwound halt;
  PyEval_RestoreThread(state);
  halt.armed = false;
}

[[gnu::noinline]] PyGILState_STATE takeGil() {
  HaltIfUnwound halt;
  const PyGILState_STATE state = PyGILState_Ensure();
  halt.armed = false;
  return state;
}

}  // namespace

WithoutGil::~WithoutGil() { restoreThread(state_); }

WithGil::WithGil() : state_(takeGil()) {}

py::object owned(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object optionalAttribute(py::handle object, const char* name) {
  PyObject* attribute = PyObject_GetAttrString(object.ptr(), name);
  if (attribute || !PyErr_ExceptionMatches(PyExc_AttributeError)) return owned(attribute);
  PyErr_Clear();
  return {};
}

std::string takeErrorText() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  const py::error_already_set error;
  const std::string text = py::str(error.value());
  return text.substr(0, text.find('\n'));
}

bool derivesFrom(py::handle object, std::string_view name) {
  PyObject* bases = Py_TYPE(object.ptr())->tp_mro;
  for (Py_ssize_t i = 0; bases && i < PyTuple_GET_SIZE(bases); ++i) {
    if (reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(bases, i))->tp_name == name) return true;
  }
  return false;
}

std::string typeName(py::handle object) {
  return object.is_none() ? "None" : Py_TYPE(object.ptr())->tp_name;
}

std::string_view textOf(py::handle string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!text) throw py::error_already_set();
  return {text, static_cast<size_t>(size)};
}

py::str toText(std::string_view bytes) {
  return owned(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

py::str toPath(std::string_view bytes) {
  return owned(
      PyUnicode_DecodeFSDefaultAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

}  // namespace anymetal::python
