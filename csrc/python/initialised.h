// Refuses an object that was made by a bare __new__, or whose __init__ failed. pybind11 would hand
// out uninitialised memory for it.
#pragma once

#include <pybind11/pybind11.h>

#include <string>
#include <type_traits>

namespace anymetal::core {
struct Checks;
class Library;
class LibraryBytes;
class Profile;
struct Source;
}  // namespace anymetal::core

namespace anymetal::python {

struct Function;
class Replay;
struct Strided;

template <typename T, typename... Classes>
inline constexpr bool kIsAmong = (std::is_same_v<T, Classes> || ...);

// Each class of the module belongs here.
template <typename T>
inline constexpr bool kIsBound = kIsAmong<T, core::Checks, core::Library, core::LibraryBytes,
                                          core::Profile, core::Source, Function, Replay, Strided>;

// For a slot of T's own type, where `self` is known to be one. It is quicker than a cast.
template <typename T>
T& selfOf(PyObject* self) {
  const auto* instance = reinterpret_cast<pybind11::detail::instance*>(self);
  const bool isPlain = instance->simple_layout && instance->simple_holder_constructed;
  return isPlain ? *static_cast<T*>(instance->simple_value_holder[0])
                 : pybind11::handle(self).cast<T&>();
}

}  // namespace anymetal::python

template <typename T>
class pybind11::detail::type_caster<T, std::enable_if_t<anymetal::python::kIsBound<T>>>
    : public type_caster_base<T> {
 public:
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it is how pybind11 is extended
  bool load(handle object, bool convert) {
    if (object && PyObject_TypeCheck(object.ptr(), this->typeinfo->type) &&
        !reinterpret_cast<instance*>(object.ptr())->get_value_and_holder(this->typeinfo)) {
      throw type_error(std::string("this ") + Py_TYPE(object.ptr())->tp_name +
                       " was never initialised");
    }
    return type_caster_base<T>::load(object, convert);
  }
};
