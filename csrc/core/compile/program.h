// A shader on its way through the compiler's stages. Each result comes from the cache if it can.
#pragma once

#include <anymetal/library.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/kernel/reflection.h"
#include "core/support/wire.h"

namespace anymetal::core {

// For options that name no version.
inline constexpr unsigned kDefaultLanguageVersion = 320;

struct Source {
  std::string text;
  std::string name;        // what diagnostics call it
  CompileOptions options;  // include folders are absolute, and the source's own comes first
  // It is from a capture or a metallib of version 0.1, whose front end took more than Apple's. What
  // only Apple refuses is then a warning. This is no option, so that users have only one dialect.
  bool legacy = false;

  ANYMETAL_EXPORT static Source fromText(std::string text, CompileOptions options);
  ANYMETAL_EXPORT static Source fromFile(const std::string& path, CompileOptions options);
  // A file that the caller has read.
  ANYMETAL_EXPORT static Source fromFile(const std::string& path, std::string text,
                                         CompileOptions options);
};

// IR that is read from the cache only when a later stage misses.
class LazyIr {
 public:
  using Text = std::shared_ptr<const std::string>;

  std::string key;

  // It stays in memory if `hold` is set, or if the cache will not take it.
  Text store(std::string text, bool hold) const;
  Text find() const;  // null if the cache has lost it

 private:
  mutable Text text_;
};

// One kernel with its function constants set, for one family of devices.
struct Specialised {
  const Kernel* kernel = nullptr;
  ConstantValues constants;
  std::string family;
  Facts facts;
  LazyIr ir;
};

// One kernel of a metallib from Apple's compiler.
struct AirKernel {
  std::string name;
  std::string bitcode;
  std::string file;  // what messages call the metallib
};

class Program {
 public:
  // Runs the front end. This and the other stages throw CompileError.
  explicit Program(Source source);
  // Translates the kernel instead. Its source has a name and no text.
  explicit Program(AirKernel kernel);

  const Source& source() const { return source_; }
  const Reflection& reflection() const { return reflection_; }
  const std::string& warnings() const { return warnings_; }
  const std::string& remarks() const { return remarks_; }    // warnings for `anymetal check` alone
  const std::string& included() const { return included_; }  // a list: path, SHA-256, path, ...

  Specialised specialise(const Kernel& kernel, const ConstantValues& constants,
                         std::string_view family) const;

  // Runs a back end's stage, which `request` names and gives all but the IR.
  wire::Value lower(const Specialised& specialised, wire::Value request) const;

  // The lines and branches of all its functions, as compiler/sanitizer/coverage.py lists them.
  // The first call decides which files they are in, even if the working folder changes later.
  const wire::Value& survey() const;

 private:
  void load(const std::string& digest);
  wire::Value frontEndRequest() const;
  wire::Value libraryRecord() const;
  wire::Value runSpecialiser(const Specialised& specialised) const;

  Source source_;
  std::optional<AirKernel> air_;
  std::string version_;
  std::string included_;  // the encoded hashes of the files that it read
  std::string encodedReflection_;
  Reflection reflection_;
  std::string warnings_;
  std::string remarks_;
  LazyIr ir_;
  mutable std::shared_ptr<const wire::Value> survey_;
};

// Whether making a Program of it would need no compiler.
ANYMETAL_EXPORT bool isInCache(const Source& source);

// The names of its kernels, for a fraction of the front end's work, which also checks far less.
// Nothing if only the front end can tell them. Throws CompileError.
ANYMETAL_EXPORT std::optional<std::vector<std::string>> guessKernelNames(const Source& source);

// As Program::lower(), for a kernel's IR that comes from elsewhere.
wire::Value lowerIr(std::string ir, wire::Value request);

}  // namespace anymetal::core
