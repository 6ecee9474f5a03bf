// <metal_atomic>. A function deduces the whole pointee type, which keeps its address space.
#pragma once

#if __uses_atomic || __uses_atomic_ || __uses__atomic

namespace metal {

// As in Metal, any T makes a type. It is the functions that exist only for some.
template <typename T>
struct atomic {
  __METAL_IF_LENIENT(using value_type = T;)

  atomic() = default;
  atomic(const atomic&) = delete;
  atomic& operator=(const atomic&) = delete;

  union {
    T __value;
    __fn::word<T> __word;  // a bool takes a whole word too
  };
};

template <typename T>
using _atomic = atomic<T>;
using atomic_bool = atomic<bool>;
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_ulong = atomic<ulong>;
#if __METAL_SINCE(300)
using atomic_float = atomic<float>;
#endif

}  // namespace metal

namespace __metal::functions {

template <typename A>
struct atomic_contents {};
template <typename T>
struct atomic_contents<metal::atomic<T>> {
  using type = T;
};
template <typename A>
using held = typename atomic_contents<plain<A>>::type;

template <typename A>
concept in_device = exactly<A, device typename without_space<A>::type>;
template <typename A>
concept in_shared_memory = in_device<A> || exactly<A, threadgroup typename without_space<A>::type>;

// The atomics that each kind of function takes.
template <typename A>
concept holds_integer = (made_of<held<A>, int, uint> && number<held<A>> && in_shared_memory<A>) ||
                        (lenient && whole<held<A>> && !exactly<held<A>, bool>);
template <typename A>
concept adds =
    holds_integer<A> || (exactly<held<A>, float> && __METAL_SINCE(300) &&
                         (lenient || in_device<A> || (__METAL_SINCE(410) && in_shared_memory<A>)));
template <typename A>
concept exchanges = adds<A> || (exactly<held<A>, bool> && (lenient || in_shared_memory<A>));
template <typename A>
concept holds_ulong = (exactly<held<A>, ulong> && in_device<A>) || (lenient && holds_integer<A>);

// LLVM needs an order that is a constant. So each operation is relaxed, and any stronger order
// puts a fence on both sides of it.
struct ordering {
  metal::memory_order order;

  ordering(metal::memory_order order) : order(order) { fence(); }
  ~ordering() { fence(); }
  void fence() const {
    if (order != metal::memory_order_relaxed) {
      constexpr int device_and_threadgroup = 3, sequentially_consistent = 5, whole_device = 2;
      air::fence(device_and_threadgroup, sequentially_consistent, whole_device);
    }
  }
};

}  // namespace __metal::functions

// An order must be a constant, and before Metal 4.1 a relaxed one. From then on flags may follow
// it, to say which memory it orders: here, always all.
#define __METAL_RELAXED(order) \
  __METAL_IF_STRICT(__attribute__((enable_if(order == memory_order_relaxed, ""))))
#if __METAL_STRICT && __METAL_SINCE(410)
#define __METAL_ORDER(order) __METAL_CONSTANT(order)
#define __METAL_AND_FLAGS , mem_flags = mem_flags::mem_none
#else
#define __METAL_ORDER(order) __METAL_RELAXED(order)
#define __METAL_AND_FLAGS
#endif

#define __METAL_FETCH(name, Kind, builtin)                                                   \
  template <__fn::Kind A>                                                                    \
    requires(!__is_const(A))                                                                 \
  __fn::held<A> name(A* object, __fn::held<A> operand, memory_order order __METAL_AND_FLAGS) \
      __METAL_ORDER(order) {                                                                 \
    const __fn::ordering scope(order);                                                       \
    return builtin(&object->__value, operand, __ATOMIC_RELAXED);                             \
  }
#define __METAL_ATOMIC(name, ...) __METAL_IF_USED(name, __METAL_FETCH)(name, __VA_ARGS__)

namespace metal {

template <__fn::exchanges A>
__fn::held<A> atomic_load_explicit(A* object, memory_order order __METAL_AND_FLAGS)
    __METAL_ORDER(order) {
  const __fn::ordering scope(order);
  return __fn::from_word<__fn::held<A>>(__atomic_load_n(&object->__word, __ATOMIC_RELAXED));
}

template <__fn::exchanges A>
  requires(!__is_const(A))
void atomic_store_explicit(A* object, __fn::held<A> desired, memory_order order __METAL_AND_FLAGS)
    __METAL_ORDER(order) {
  const __fn::ordering scope(order);
  __atomic_store_n(&object->__word, __fn::to_word(desired), __ATOMIC_RELAXED);
}

template <__fn::exchanges A>
  requires(!__is_const(A))
__fn::held<A> atomic_exchange_explicit(A* object, __fn::held<A> desired,
                                       memory_order order __METAL_AND_FLAGS) __METAL_ORDER(order) {
  const __fn::ordering scope(order);
  return __fn::from_word<__fn::held<A>>(
      __atomic_exchange_n(&object->__word, __fn::to_word(desired), __ATOMIC_RELAXED));
}

// It compares bits, and never fails spuriously.
template <__fn::exchanges A>
  requires(!__is_const(A))
bool atomic_compare_exchange_weak_explicit(A* object, __METAL_EXACTLY(__fn::held<A>) * expected,
                                           __fn::held<A> desired, memory_order success,
                                           memory_order failure __METAL_AND_FLAGS)
    __METAL_ORDER(success) __METAL_ORDER(failure) {
  const __fn::ordering scope(success == memory_order_relaxed ? failure : success);
  auto found = __fn::to_word(*expected);
  const bool exchanged = __atomic_compare_exchange_n(
      &object->__word, &found, __fn::to_word(desired), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  *expected = __fn::from_word<__fn::held<A>>(found);
  return exchanged;
}

__METAL_ATOMIC(atomic_fetch_add_explicit, adds, __atomic_fetch_add);
__METAL_ATOMIC(atomic_fetch_sub_explicit, adds, __atomic_fetch_sub);
__METAL_ATOMIC(atomic_fetch_and_explicit, holds_integer, __atomic_fetch_and);
__METAL_ATOMIC(atomic_fetch_or_explicit, holds_integer, __atomic_fetch_or);
__METAL_ATOMIC(atomic_fetch_xor_explicit, holds_integer, __atomic_fetch_xor);
__METAL_ATOMIC(atomic_fetch_min_explicit, holds_integer, __atomic_fetch_min);
__METAL_ATOMIC(atomic_fetch_max_explicit, holds_integer, __atomic_fetch_max);

// Metal's 64-bit operations, which return nothing.
#define __METAL_MODIFY(name, builtin)                                                      \
  template <__fn::holds_ulong A>                                                           \
    requires(!__is_const(A))                                                               \
  void name(A* object, __fn::held<A> operand, memory_order order) __METAL_RELAXED(order) { \
    const __fn::ordering scope(order);                                                     \
    builtin(&object->__value, operand, __ATOMIC_RELAXED);                                  \
  }
__METAL_IF_USED(atomic_min_explicit, __METAL_MODIFY)(atomic_min_explicit, __atomic_fetch_min);
__METAL_IF_USED(atomic_max_explicit, __METAL_MODIFY)(atomic_max_explicit, __atomic_fetch_max);

}  // namespace metal

#endif
