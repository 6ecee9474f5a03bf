// Prints the footprint of a dispatch. `footprint SOURCE THREADS` runs kernel k on two buffers.
#include "backends/cpu/sanitizer/footprint.h"

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "core/device/device.h"
#include "core/library/library.h"

int main(int, char** arguments) {
  using namespace anymetal::core;
  anymetal::CompileOptions options;
  options.device = "cpu";
  const auto function =
      std::make_shared<Library>(Source::fromText(arguments[1], options), Checks{true, true, true})
          ->function("k", {});
  constexpr size_t kBytes = 1 << 20;
  std::vector<char> memory(2 * kBytes);
  Bindings bindings;
  for (const size_t i : {0, 1}) {
    bindings.buffers[i] = Binding::array(BufferView::ofHost(&memory[i * kBytes], kBytes));
  }
  const Function::Checked checked =
      function->check(bindings, {{std::stoul(arguments[2]), 1, 1}, false, std::nullopt});
  anymetal::sanitizer::Footprint footprint;
  Dispatch dispatch{checked.pipeline, bindings, *checked.grid};
  dispatch.footprint = &footprint;
  try {
    checked.device.defaultQueue().dispatch(dispatch);
  } catch (const anymetal::SanitizerError&) {
    std::fprintf(stderr, "it has findings\n");
  }
  const auto start = reinterpret_cast<uintptr_t>(memory.data());
  for (const auto& part : footprint.parts) {
    for (const auto& range : part.ranges) {
      const anymetal::Access access = footprint.accessOf(range);
      std::printf("%s %d %zu %zu %u %u\n", part.variable.c_str(), static_cast<int>(part.use),
                  range.begin - start, range.end - start, access.line, access.thread[0]);
    }
  }
}
