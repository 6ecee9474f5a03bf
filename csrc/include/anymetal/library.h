#pragma once

#include <anymetal/export.h>
#include <anymetal/function.h>
#include <anymetal/value.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace anymetal {

namespace core {
class Library;
}

struct CompileOptions {
  std::string device;  // empty: ANYMETAL_DEVICE, else the device that the buffers are on
  std::map<std::string, std::string> defines;
  std::vector<std::string> includeDirs;
  bool fastMath = false;
  // As __METAL_VERSION__ spells it, up to 410 for Metal 4.1. 0 means 3.2, or 3.1 on the GPU of
  // macOS 14.
  unsigned languageVersion = 0;
  bool boundsCheck = true;
  bool sanitize = false;
};

struct LoadOptions {
  std::string device;  // empty: ANYMETAL_DEVICE, else a device that the library can run on
  bool boundsCheck = true;
  bool sanitize = false;
};

// The value of one [[function_constant]], by name or by index: {"aligned", true} or {3, 16}.
// A number becomes the declared type, with a range check. A vector is given as its bytes.
class FunctionConstant {
 public:
  template <typename T, detail::IfValue<T> = 0>
  FunctionConstant(std::string name, const T& value) : key_(std::move(name)), value_(hold(value)) {}

  template <typename Index, typename T, std::enable_if_t<std::is_integral_v<Index>, int> = 0,
            detail::IfValue<T> = 0>
  FunctionConstant(Index index, const T& value)
      : key_(static_cast<int64_t>(index)), value_(hold(value)) {}

 private:
  friend class MetalShaderLibrary;
  using Value = std::variant<int64_t, uint64_t, float, std::string>;

  template <typename T>
  static Value hold(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return hold(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value);
    } else if constexpr (std::is_same_v<T, float>) {
      return value;
    } else {
      const auto [pointer, bytes] = detail::bytesOf(value);
      return std::string(static_cast<const char*>(pointer), bytes);
    }
  }

  std::variant<std::string, int64_t> key_;
  Value value_;
};

// A set of kernels. It belongs to no device, and any number of threads may use it at once.
class ANYMETAL_EXPORT MetalShaderLibrary {
 public:
  MetalShaderLibrary(const MetalShaderLibrary&) = delete;
  MetalShaderLibrary& operator=(const MetalShaderLibrary&) = delete;
  virtual ~MetalShaderLibrary();

  std::vector<std::string> getFunctionNames() const;
  bool hasFunction(const std::string& name) const;

  // The function may outlive this object.
  std::shared_ptr<MetalShaderFunction> getKernelFunction(
      const std::string& name, const std::vector<FunctionConstant>& constants = {}) const;

 protected:
  explicit MetalShaderLibrary(std::shared_ptr<core::Library> library);

 private:
  std::shared_ptr<core::Library> library_;
};

// A library made from Metal source text. Its constructor throws CompileError, and gives warnings to
// the handler of <anymetal/warning.h>.
class ANYMETAL_EXPORT DynamicMetalShaderLibrary : public MetalShaderLibrary {
 public:
  explicit DynamicMetalShaderLibrary(const std::string& source, const CompileOptions& options = {});

  static DynamicMetalShaderLibrary fromFile(const std::string& path,
                                            const CompileOptions& options = {});

 private:
  explicit DynamicMetalShaderLibrary(std::shared_ptr<core::Library> library);
};

// A library from a metallib, ours or Apple's. That is code, to be trusted as a shared library is.
// A file that is missing, cut short, damaged or from a newer version is an Error.
class ANYMETAL_EXPORT PrecompiledMetalShaderLibrary : public MetalShaderLibrary {
 public:
  explicit PrecompiledMetalShaderLibrary(const std::string& path, const LoadOptions& options = {});

  // These copy the bytes.
  PrecompiledMetalShaderLibrary(const void* data, size_t bytes, const LoadOptions& options = {});
  explicit PrecompiledMetalShaderLibrary(const std::vector<uint8_t>& data,
                                         const LoadOptions& options = {})
      : PrecompiledMetalShaderLibrary(data.data(), data.size(), options) {}

  // For bytes that never change or go away, such as an embedded library's.
  static PrecompiledMetalShaderLibrary fromStaticBytes(const void* data, size_t bytes,
                                                       const LoadOptions& options = {});

 private:
  explicit PrecompiledMetalShaderLibrary(std::shared_ptr<core::Library> library);
};

}  // namespace anymetal
