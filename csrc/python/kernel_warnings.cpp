#include "python/kernel_warnings.h"

#include <thread>
#include <utility>
#include <vector>

#include "core/support/fork.h"

namespace anymetal::python {
namespace {

struct Note {
  std::thread::id caller;  // none if the core warned on a thread of its own
  Warning warning;
};

std::vector<Note>& notes() {
  static auto* all = new std::vector<Note>;
  return *all;
}

}  // namespace

bool noteKernelWarning(const Warning& warning, bool hasHandler) {
  if (warning.kind != Warning::Kind::kKernel) return false;
  const bool isCaller = KernelWarningScope::openHere > 0;
  if (!isCaller && (hasHandler || KernelWarningScope::openAnywhere == 0)) return false;
  Note note{isCaller ? std::this_thread::get_id() : std::thread::id(), warning};
  std::vector<Note>& all = notes();
  const core::BriefLock lock;
  all.push_back(std::move(note));
  KernelWarningScope::anyNoted = true;
  return true;
}

py::tuple fieldsOf(const Warning& warning) {
  const CompileError::Location& where = warning.location;
  const py::str text = toText(warning.text);
  if (where.line == 0) return py::make_tuple(text);
  return py::make_tuple(text, toPath(where.file), where.line, where.column,
                        toText(where.sourceLine));
}

void KernelWarningScope::give(bool workFailed) {
  std::vector<Warning> taken;
  {
    std::vector<Note>& all = notes();
    const core::BriefLock lock;
    for (Note& note : std::exchange(all, {})) {
      if (note.caller == std::thread::id() || note.caller == std::this_thread::get_id()) {
        taken.push_back(std::move(note.warning));
      } else {
        all.push_back(std::move(note));
      }
    }
    anyNoted = !all.empty();
  }
  if (taken.empty()) return;
  py::list warnings;
  for (const Warning& warning : taken) warnings.append(fieldsOf(warning));
  try {
    py::module_::import("anymetal._warnings").attr("give_kernel_warnings")(warnings);
  } catch (const py::error_already_set& error) {
    if (!workFailed || !error.matches(PyExc_Warning)) throw;
  }
}

}  // namespace anymetal::python
