#include "backends/cuda/modules.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/compile/program.h"
#include "core/support/fork.h"
#include "core/support/hash.h"
#include "core/support/interrupt.h"
#include "core/support/text.h"

namespace anymetal::cuda {
namespace {

using core::wire::Value;

constexpr uint32_t kMaxBatch = 1024;
constexpr uint32_t kMaxVariableBytes = 4 * core::kMaxThreadgroupBytes;
constexpr uint32_t kFewThreads =
    512;  // on a multiprocessor, where each can then have 128 registers
constexpr uint32_t kRegistersPerLane = 512;  // in one register file, for all its warps
constexpr uint32_t kRegisterGranule = 8;
constexpr int kFewSpilledBytes = 96;

uint32_t numberUpTo(uint32_t most, const Value& value) {
  if (value.number() < 0 || value.number() > most) throw core::wire::Malformed("a size is wrong");
  return static_cast<uint32_t>(value.number());
}

// A limit of 0 is none.
Module compile(const std::string& ptx, uint32_t registers) {
  std::array<char, 4096> log{};
  std::array<int, 3> options = {kJitErrorLogBuffer, kJitErrorLogBufferSizeBytes, kJitMaxRegisters};
  std::array<void*, 3> values = {log.data(), asPointer(log.size() - 1), asPointer(registers)};
  Module module = nullptr;
  const Result result =
      driver().moduleLoad(&module, ptx.c_str(), registers ? 3 : 2, options.data(), values.data());
  if (result != kSuccess)
    fail(result, "load the PTX", log[0] ? std::string("\n") + log.data() : "");
  return module;
}

Function functionOf(const Device& device, const std::string& ptx, const std::string& digest,
                    uint32_t registers) {
  static auto* modules = new std::map<std::pair<const Device*, std::string>, Module>;
  std::string key = core::concat(registers, " ", digest);
  Module* module = nullptr;
  {
    const core::BriefLock lock;
    module = &(*modules)[{&device, std::move(key)}];
  }
  const core::AddressLock lock(static_cast<const void*>(module));
  if (!*module) {
    *module = core::runAbandonably([&device, ptx, registers] {  // a device is never destroyed
      const CurrentContext current(device);
      const OutsideCapture outside;
      return compile(ptx, registers);
    });
  }
  Function function = nullptr;
  check(driver().moduleGetFunction(&function, *module, abi::kEntryName), "find the kernel's entry");
  return function;
}

}  // namespace

Code::Code(const Device& device, const Variant& variant, const Value& record, std::string ptx,
           std::string ir)
    : device_(device),
      variant_(variant),
      ptx_(std::move(ptx)),
      ir_(std::move(ir)),
      digest_(core::sha256(ptx_)),
      batch_(numberUpTo(kMaxBatch, record["batch"])) {
  if (batch_ == 0) throw core::wire::Malformed("a batch is empty");
  hasLoops_ = !variant.portable && record["has_loops"].number() != 0;
  if (!variant.portable) {
    for (const Value& offer : record["coarsenings"].items()) {
      if (coarsenings_.size() < kMostCoarsenings) coarsenings_.emplace_back(offer);
    }
  }
  const Value* bounds = record.find("bounds");
  if (!bounds) return;
  bounds_ = core::readBoundsPlan(*bounds);
  planDigest_ = core::sha256(bounds->encode());
  variableBytes_ = numberUpTo(kMaxVariableBytes, record["shared_bytes"]);
}

Code::Code(const Device& device, const Variant& variant, const Value& answer)
    : Code(device, variant, answer, answer["ptx"].text(), answer["ir"].text()) {}

std::shared_ptr<const Code> Code::lowered(const Variant& variant) const {
  return std::make_shared<const Code>(device_, variant,
                                      core::lowerIr(ir_, variant.request(device_.architecture())));
}

const std::shared_ptr<const Code>& Code::with(Policy policy) const {
  Other& other = others_[policy == Policy::kTrack ? 0 : 1];
  if (other.isKnown.load(std::memory_order_acquire)) return other.code;
  const core::AddressLock lock(&other);
  if (other.isKnown) return other.code;
  Variant variant = variant_;
  variant.policy = policy;
  try {
    other.code = lowered(variant);
  } catch (const CompileError&) {
    if (!variant.portable) throw;  // only precompiled code has run without the compiler
  }
  other.isKnown.store(true, std::memory_order_release);
  return other.code;
}

const Code& Code::codeFor(const abi::Arguments& arguments, const core::Extent& block) const {
  for (size_t number = 0; number < coarsenings_.size(); ++number) {
    if (coarsenings_[number].suits(arguments.parameters, block[0], device_.multiprocessors())) {
      if (const Code* code = coarsened(number, block[0])) return *code;
    }
  }
  return *this;
}

// The compiler can only guess how many registers it needs.
const Code* Code::coarsened(size_t number, uint32_t threads) const {
  Other& other = coarsened_.at(number);
  if (other.isKnown.load(std::memory_order_acquire)) return other.code.get();
  const core::AddressLock lock(&other);
  if (other.isKnown) return other.code.get();
  Variant variant = variant_;
  variant.coarsening = coarsenings_[number].shape();
  variant.hasFewWarps = coarsenings_[number].isForFewWarps();
  try {
    std::shared_ptr<const Code> code = lowered(variant);
    const OutsideCapture outside;
    int spilled = 0;
    check(driver().functionGetAttribute(&spilled, kFuncAttributeLocalSizeBytes,
                                        code->functionFor(threads)),
          "load the PTX");
    if (spilled <= kFewSpilledBytes) other.code = std::move(code);
  } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch)
    // The usual code gives the same results.
  }
  other.isKnown.store(true, std::memory_order_release);
  return other.code.get();
}

core::Extent Code::blocksFor(const abi::Arguments& arguments, const core::Extent& block) const {
  core::Extent blocks = countBlocks(arguments, block, batch_);
  for (size_t axis = 0; axis < 2; ++axis) {
    blocks[axis] /= std::max<uint32_t>(variant_.coarsening[axis], 1);
  }
  return blocks;
}

void Code::launch(abi::Arguments& arguments, Stream stream) const {
  forEachLaunch(arguments, [&](const Configuration& configuration) {
    launchNow(configuration, arguments, stream);
  });
}

void Code::preload(const abi::Arguments& arguments) const {
  const core::Extent block = blockOf(arguments);
  const Code& code = codeFor(arguments, block);
  code.functionFor(block, code.blocksFor(arguments, block));
}

// The assembler saves registers so that many threads fit a multiprocessor, even if a loop must then
// wait for its loads one by one. A dispatch with few threads gains nothing by that.
Function Code::functionFor(const core::Extent& block, const core::Extent& blocks) const {
  const uint32_t threads = block[0] * block[1] * block[2];
  const double all = static_cast<double>(threads) * blocks[0] * blocks[1] * blocks[2];
  if (!hasLoops_ || all > static_cast<double>(kFewThreads) * device_.multiprocessors()) {
    return functionFor(threads);
  }
  Function function = forFewThreads_.load(std::memory_order_acquire);
  if (function) return function;
  const OutsideCapture outside;
  function = loadWith(0, ".minnctapersm 1\n");
  forFewThreads_.store(function, std::memory_order_release);
  return function;
}

Function Code::loadWith(uint32_t registers, std::string_view directive) const {
  std::string ptx = ptx_;
  if (!directive.empty()) ptx.insert(ptx.find("{\n", ptx.find(".entry")), directive);
  Function function = functionOf(device_, ptx, core::concat(digest_, directive), registers);
  if (variableBytes_ > 0) {  // with the shadows of tracking, it may need more than the usual 48 KB
    check(driver().functionSetAttribute(function, kFuncAttributeMaxDynamicSharedSizeBytes,
                                        device_.mostSharedBytes()),
          "load the PTX");
  }
  return function;
}

Function Code::load(uint32_t threads) const {
  const uint32_t warpsPerFile = (threads + kStep - 1) / kStep;
  std::atomic<Function>& limited = limited_.at(warpsPerFile - 1);
  Function function = limited.load(std::memory_order_acquire);
  if (function) return function;

  const core::AddressLock lock(this);
  const OutsideCapture outside;
  if (unlimitedThreads_ == 0) {
    unlimited_ = loadWith(0);
    int most = 0;
    check(driver().functionGetAttribute(&most, kFuncAttributeMaxThreadsPerBlock, unlimited_),
          "load the PTX");
    unlimitedThreads_.store(static_cast<uint32_t>(most), std::memory_order_release);
  }
  if (threads <= unlimitedThreads_) return unlimited_;
  const uint32_t registers = kRegistersPerLane / warpsPerFile / kRegisterGranule * kRegisterGranule;
  function = loadWith(registers);
  limited.store(function, std::memory_order_release);
  return function;
}

}  // namespace anymetal::cuda
