// What running and stopping a kernel need from the system. CMake picks one system_<name>.cpp.
#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>

namespace anymetal::cpu {

// Gets the attention of a thread that is in a kernel. Processes ignore it by default, debuggers
// pass it on, and hardly anyone else uses it.
inline constexpr int kKick = SIGURG;

inline constexpr std::chrono::milliseconds kTickPeriod{50};

// For the main thread, when it has set `busy`: it gets a kKick in each period, for as long as that
// stays set and it keeps running. It must call continueTicks() at each kick that finds it busy.
// This is quick if ticks are on their way. If not, it first calls `prepare`.
void startTicks(const std::atomic<bool>& busy, void (*prepare)());
void continueTicks();

// Whether a kKick came from the above, and not from the host's own timers or sockets.
bool claimTick(const siginfo_t& info);

// The one that runs this thread just now, or -1 if the system does not say.
int currentProcessor();
// If this thread runs there, it moves to another that it may use. It stays free to come back.
void leaveProcessor(int processor);

// Whether reading from the page that starts here would succeed. It raises no signal.
bool isReadable(uintptr_t page);

// Whether a process sent the signal, so that it does not come again when its handler returns.
bool wasSent(const siginfo_t& info);

// These take the last argument of a signal's handler.
uintptr_t stackPointer(const void* context);
// When the handler returns, the thread calls `function`, on a stack that grows down from `stack`.
void divert(void* context, void (*function)(), uintptr_t stack);

}  // namespace anymetal::cpu
