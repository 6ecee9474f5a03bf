// Barriers and fences. The enumerations have the values that AIR gives them.
#pragma once

namespace __metal::air {
void threadgroup_barrier(int flags, int scope) __asm__("air.wg.barrier");
void simdgroup_barrier(int flags, int scope) __asm__("air.simdgroup.barrier");
void fence(int flags, int order, int scope) __asm__("air.atomic.fence");
}  // namespace __metal::air

namespace metal {

enum class mem_flags {
  mem_none = 0,
  mem_device = 1,
  mem_threadgroup = 2,
  mem_texture = 4,
  mem_threadgroup_imageblock = 8,
#if __METAL_SINCE(300)
  mem_object_data = 16,
#endif
  mem_device_and_threadgroup [[deprecated("write 'mem_device | mem_threadgroup'")]] = 3,
};
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
constexpr mem_flags operator&(mem_flags a, mem_flags b) { return mem_flags(int(a) & int(b)); }
constexpr mem_flags operator^(mem_flags a, mem_flags b) { return mem_flags(int(a) ^ int(b)); }
#if __METAL_STRICT
constexpr mem_flags operator~(mem_flags a) { return mem_flags(~int(a)); }
#endif

enum memory_order {
  memory_order_relaxed = 0,
#if __METAL_SINCE(410)
  memory_order_acquire = 2,
  memory_order_release = 3,
  memory_order_acq_rel = 4,
#endif
#if __METAL_SINCE(320)
  memory_order_seq_cst = 5,
#endif
};

inline void threadgroup_barrier(mem_flags flags) {
  __metal::air::threadgroup_barrier(int(flags), 1);
}
inline void simdgroup_barrier(mem_flags flags) { __metal::air::simdgroup_barrier(int(flags), 4); }

// After a parameter list, this lets the function be called only with a constant for that parameter.
#define __METAL_CONSTANT(parameter) \
  __METAL_IF_STRICT(__attribute__((enable_if(int(parameter) == int(parameter), ""))))

#if __METAL_SINCE(320)
enum thread_scope {
  thread_scope_thread = 0,
  thread_scope_threadgroup = 1,
  thread_scope_device = 2,
  thread_scope_simdgroup = 4,
};

inline void atomic_thread_fence(mem_flags flags, memory_order order,
                                thread_scope scope = thread_scope_device) __METAL_CONSTANT(flags)
    __METAL_CONSTANT(order) __METAL_CONSTANT(scope) {
  __metal::air::fence(int(flags), order, scope);
}
#endif

#if __METAL_STRICT && __METAL_SINCE(320)
// A barrier orders memory for the threads that meet at it. A wider scope takes fences.
#define __METAL_SCOPED_BARRIER(name, own_scope)                                                    \
  inline void name(mem_flags flags, thread_scope scope) __METAL_CONSTANT(scope) {                  \
    const bool wider =                                                                             \
        scope != own_scope && (scope == thread_scope_device || scope == thread_scope_threadgroup); \
    if (wider) __metal::air::fence(int(flags), memory_order_seq_cst, scope);                       \
    name(flags);                                                                                   \
    if (wider) __metal::air::fence(int(flags), memory_order_seq_cst, scope);                       \
  }
// Every order is as strong as the strongest.
#define __METAL_ORDERED_BARRIER(name, own_scope)                                         \
  inline void name(mem_flags flags, memory_order order, thread_scope scope = own_scope)  \
      __METAL_CONSTANT(order) __METAL_CONSTANT(scope) {                                  \
    if (scope == thread_scope_device) return name(flags, thread_scope_device);           \
    if (scope == thread_scope_threadgroup) return name(flags, thread_scope_threadgroup); \
    name(flags);                                                                         \
  }
#if __uses_threadgroup_barrier || __uses_simdgroup_barrier
__METAL_SCOPED_BARRIER(threadgroup_barrier, thread_scope_threadgroup);
__METAL_SCOPED_BARRIER(simdgroup_barrier, thread_scope_simdgroup);
#if __METAL_SINCE(410)
__METAL_ORDERED_BARRIER(threadgroup_barrier, thread_scope_threadgroup);
__METAL_ORDERED_BARRIER(simdgroup_barrier, thread_scope_simdgroup);
#endif
#endif

enum memory_coherence { memory_coherence_threadgroup, memory_coherence_device };
#endif

}  // namespace metal
