#include "core/compile/program.h"

#include <anymetal/error.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "core/compile/cache.h"
#include "core/compile/compiler_install.h"
#include "core/compile/compiler_process.h"
#include "core/compile/options.h"
#include "core/support/fork.h"
#include "core/support/hash.h"
#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {
namespace {

using wire::Value;

constexpr std::string_view kTextName = "<source>";

std::string keyOf(const std::vector<std::string>& parts) {
  return sha256(Value::texts(parts).encode());
}

std::optional<Value> readRecord(const std::string& key) {
  const std::optional<std::string> data = cache::read(key);
  if (!data) return std::nullopt;
  return Value::decode(*data);
}

// Runs a stage, and blames the compiler if its answer makes no sense.
template <typename Stage>
auto guarded(Stage stage) {
  try {
    return stage();
  } catch (const wire::Malformed& error) {
    throw CompileError(concat("the shader compiler gave an answer that this version of the core ",
                              "cannot read: ", error.what()));
  }
}

Value ask(CompilerInstall& install, Value request, const HeldLibrary* library = nullptr) {
  Value reply = askCompiler(install.command, std::move(request), library);
  install.confirm(reply.take("package").text());
  if (const Value* error = reply.find("error")) {
    throw CompileError(
        error->text(),
        {reply["file"].text(), static_cast<unsigned>(reply["line"].number()),
         static_cast<unsigned>(reply["column"].number()), reply["source_line"].text()});
  }
  return reply;
}

// Stages of different versions do not fit together.
Value askVersion(const std::string& version, Value request, const HeldLibrary* library = nullptr) {
  CompilerInstall install = CompilerInstall::find();
  Value reply = ask(install, std::move(request), library);
  if (install.version() != version) {
    throw CompileError(concat("the shader compiler in ", install.package,
                              " is not the one that this library came from: compile it again"));
  }
  return reply;
}

// If not, it means the same in every working folder, and one cache entry serves them all.
bool mayIncludeOwnFiles(const Source& source) {
  constexpr std::string_view kWord = "include";
  const std::string_view text = source.text;
  for (size_t at = text.find(kWord); at != std::string_view::npos; at = text.find(kWord, at + 1)) {
    const std::string_view rest =
        text.substr(std::min(text.find_first_not_of(" \t", at + kWord.size()), text.size()));
    const auto startsWith = [&](std::string_view start) {
      return rest.substr(0, start.size()) == start;
    };
    if (!startsWith("<metal_") && !startsWith("<simd/") && !startsWith("<c10/")) return true;
    const std::string_view first = rest.substr(1, rest.find_first_of("/>") - 1);
    if (exists(concat(source.options.includeDirs.at(0), "/", first))) return true;
  }
  return false;
}

Value optionsRecord(const CompileOptions& options, bool legacy) {
  const unsigned version =
      options.languageVersion ? options.languageVersion : kDefaultLanguageVersion;
  Value defines = Value::dict();
  for (const auto& [name, value] : options.defines) defines.set(name, value);
  return Value::dict({{"defines", defines},
                      {"include_dirs", Value::texts(options.includeDirs)},
                      {"fast_math", int64_t{options.fastMath}},
                      {"language_version", int64_t{version}},
                      {"legacy", int64_t{legacy}}});
}

std::string digestOf(const Source& source) {
  CompileOptions options = source.options;
  if (source.name == kTextName && !mayIncludeOwnFiles(source)) options.includeDirs.at(0).clear();
  return keyOf({source.text, source.name, optionsRecord(options, source.legacy).encode(),
                headerEnvironment()});
}

// Whether the front end would read the same files again.
bool isCurrent(const Value& record) {
  const std::vector<Value>& included = record["included"].items();
  for (size_t i = 0; i + 1 < included.size(); i += 2) {
    const std::optional<std::string> text = readFile(included[i].text());
    if (!text || sha256(*text) != included[i + 1].text()) return false;
  }
  const std::vector<Value>& absent = record["absent"].items();
  return std::none_of(absent.begin(), absent.end(),
                      [](const Value& path) { return exists(path.text()); });
}

Value sourceRequest(const char* stage, const Source& source) {
  return Value::dict({{"stage", std::string(stage)},
                      {"source", Value::bytes(source.text)},
                      {"name", source.name},
                      {"options", optionsRecord(source.options, source.legacy)}});
}

std::string libraryKey(const CompilerInstall& install, const std::string& digest) {
  return keyOf({"library", install.version(), digest});
}

Value constantsRecord(const ConstantValues& constants) {
  Value record = Value::dict();
  for (const auto& [index, bytes] : constants) record.set(index, Value::bytes(bytes));
  return record;
}

Source makeSource(std::string text, std::string name, const std::string& folder,
                  CompileOptions options) {
  checkOptions(options);
  options.includeDirs.insert(options.includeDirs.begin(), folder);
  for (std::string& path : options.includeDirs) path = absolute(path);
  return {std::move(text), std::move(name), std::move(options)};
}

}  // namespace

Source Source::fromText(std::string text, CompileOptions options) {
  return makeSource(std::move(text), std::string(kTextName), ".", std::move(options));
}

Source Source::fromFile(const std::string& path, std::string text, CompileOptions options) {
  return makeSource(std::move(text), path, parentOf(path), std::move(options));
}

Source Source::fromFile(const std::string& path, CompileOptions options) {
  std::optional<std::string> text = readFile(path);
  if (!text) throw Error(concat("cannot read '", path, "': ", errorText(errno)));
  return fromFile(path, std::move(*text), std::move(options));
}

LazyIr::Text LazyIr::store(std::string text, bool hold) const {
  Text shared = std::make_shared<const std::string>(std::move(text));
  if (!cache::write(key, *shared) || hold) {
    const BriefLock lock;
    text_ = shared;
  }
  return shared;
}

LazyIr::Text LazyIr::find() const {
  {
    const BriefLock lock;
    if (text_) return text_;
  }
  std::optional<std::string> cached = cache::read(key);
  return cached ? std::make_shared<const std::string>(std::move(*cached)) : nullptr;
}

Program::Program(Source source) : source_(std::move(source)) { load(digestOf(source_)); }

Program::Program(AirKernel kernel) : source_{{}, kernel.file, {}}, air_(std::move(kernel)) {
  load(keyOf({"AIR", air_->name, air_->bitcode}));
}

void Program::load(const std::string& digest) {
  guarded([&] {
    CompilerInstall install = CompilerInstall::find();
    const auto key = [&] { return libraryKey(install, digest); };

    std::optional<Value> record = readRecord(key());
    std::optional<std::string> ir;
    if (!record || !isCurrent(*record)) {
      record = ask(install, frontEndRequest());
      ir = record->take("ir").takeText();
    }
    version_ = install.version();
    included_ = (*record)["included"].encode();
    encodedReflection_ = (*record)["reflection"].encode();
    reflection_ = readReflection((*record)["reflection"]);
    warnings_ = (*record)["warnings"].text();
    remarks_ = (*record)["remarks"].text();
    ir_.key = keyOf({"library IR", key(), included_, (*record)["absent"].encode()});
    if (ir) {
      ir_.store(std::move(*ir), true);
      cache::write(key(), record->encode());
    }
  });
}

Value Program::frontEndRequest() const {
  if (air_) {
    return Value::dict({{"stage", std::string("air")},
                        {"bitcode", Value::bytes(air_->bitcode)},
                        {"kernel", air_->name},
                        {"file", air_->file}});
  }
  return sourceRequest("frontend", source_);
}

Value Program::libraryRecord() const {
  LazyIr::Text ir = ir_.find();
  if (!ir) {
    Value reply = askVersion(version_, frontEndRequest());
    if (reply["included"].encode() != included_) {
      throw CompileError(concat("a file that ", source_.name, " includes has changed since the ",
                                "library was made: compile it again"));
    }
    ir = ir_.store(reply.take("ir").takeText(), true);
  }
  Value record = Value::dict({{"reflection", Value::bytes(encodedReflection_)}});
  record.set(std::string("ir"), *ir);
  return record;
}

Value Program::runSpecialiser(const Specialised& specialised) const {
  const HeldLibrary library{ir_.key, [this] { return libraryRecord(); }};
  // The sanitizer's reports have columns, which it finds in the source.
  const bool needsSource =
      !air_ && (specialised.family == "sanitizer" || specialised.family == "coverage");
  Value request = needsSource ? sourceRequest("specialise", source_)
                              : Value::dict({{"stage", std::string("specialise")}});
  request.set(std::string("kernel"), specialised.kernel->name);
  request.set(std::string("constants"), constantsRecord(specialised.constants));
  request.set(std::string("family"), specialised.family);
  return askVersion(version_, std::move(request), &library);
}

Specialised Program::specialise(const Kernel& kernel, const ConstantValues& constants,
                                std::string_view family) const {
  return guarded([&] {
    Specialised specialised{&kernel, constants, std::string(family), {}, {}};
    const std::string key = keyOf(
        {"facts", ir_.key, kernel.name, constantsRecord(constants).encode(), specialised.family});
    specialised.ir.key = keyOf({"kernel IR", key});
    std::optional<Value> facts = readRecord(key);
    const bool missed = !facts;
    if (missed) {
      Value reply = runSpecialiser(specialised);
      specialised.ir.store(reply.take("ir").takeText(), false);
      facts = reply.take("facts");
    }
    specialised.facts = readFacts(*facts, kernel.parameters.size());
    if (missed) cache::write(key, facts->encode());
    return specialised;
  });
}

Value Program::lower(const Specialised& specialised, Value request) const {
  return guarded([&] {
    const std::string key = keyOf({"code", specialised.ir.key, request.encode()});
    if (std::optional<Value> cached = readRecord(key)) return std::move(*cached);
    LazyIr::Text ir = specialised.ir.find();
    if (!ir) ir = specialised.ir.store(runSpecialiser(specialised).take("ir").takeText(), false);
    request.set(std::string("ir"), *ir);
    Value code = askVersion(version_, std::move(request));
    cache::write(key, code.encode());
    return code;
  });
}

const Value& Program::survey() const {
  {
    const BriefLock lock;
    if (survey_) return *survey_;
  }
  auto found = std::make_shared<const Value>(guarded([&] {
    // A metallib names its files relative to the working folder, and they may have changed since.
    const std::string key = keyOf({"survey", ir_.key, currentFolder()});
    std::optional<Value> cached = readRecord(key);
    if (cached && isCurrent(*cached)) return std::move(*cached);
    const HeldLibrary library{ir_.key, [this] { return libraryRecord(); }};
    Value places = askVersion(version_, sourceRequest("survey", source_), &library);
    cache::write(key, places.encode());
    return places;
  }));
  const BriefLock lock;
  if (!survey_) survey_ = std::move(found);
  return *survey_;
}

bool isInCache(const Source& source) {
  return guarded([&] {
    const std::optional<Value> record =
        readRecord(libraryKey(CompilerInstall::find(), digestOf(source)));
    return record && isCurrent(*record);
  });
}

std::optional<std::vector<std::string>> guessKernelNames(const Source& source) {
  return guarded([&]() -> std::optional<std::vector<std::string>> {
    CompilerInstall install = CompilerInstall::find();
    const Value reply = ask(install, sourceRequest("names", source));
    const Value* found = reply.find("names");
    if (!found) return std::nullopt;
    std::vector<std::string> names;
    for (const Value& name : found->items()) names.push_back(name.text());
    return names;
  });
}

Value lowerIr(std::string ir, Value request) {
  return guarded([&] {
    CompilerInstall install = CompilerInstall::find();
    const std::vector<std::string> job = {sha256(ir), request.encode()};
    const auto key = [&] { return keyOf({"code from IR", install.version(), job[0], job[1]}); };
    if (std::optional<Value> cached = readRecord(key())) return std::move(*cached);
    request.set(std::string("ir"), std::move(ir));
    Value code = ask(install, std::move(request));
    cache::write(key(), code.encode());
    return code;
  });
}

}  // namespace anymetal::core
