// Indirect command buffers. The host encodes them, and they are read when they run.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "sdk/metal/commands/dispatch_rules.h"

namespace anymetal::sdk {

// The state of the encoder that executes them.
struct Inherited {
  const Pipeline* pipeline;
  const ArgumentTable* table;
  const Residents* residents;
  bool isConcurrent;  // with the encoder's earlier dispatches
};

struct IndirectCommand {
  struct Setting {
    unsigned place = 0;
    Argument argument{};
    std::shared_ptr<Resource> resource;
  };

  void set(Setting setting);

  std::shared_ptr<const Pipeline> pipeline;
  std::vector<Setting> settings;
  std::optional<WantedGrid> grid;
  bool hasBarrier = false;
};

struct IndirectCommands {
  void run(SEL method, Executor& executor, const Inherited& inherited, NSRange range) const;

  std::vector<IndirectCommand> commands;
  MTLIndirectCommandBufferDescriptor* descriptor = nil;
};

const std::shared_ptr<IndirectCommands>& commandsOf(id<MTLIndirectCommandBuffer> buffer);

id<MTLIndirectCommandBuffer> newIndirectCommands(SEL method,
                                                 MTLIndirectCommandBufferDescriptor* descriptor,
                                                 uint64_t count, MTLResourceOptions options);

}  // namespace anymetal::sdk
