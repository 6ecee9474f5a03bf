// Blocks, as clang's Block Implementation Specification lays them out. A copy on the heap is an
// ordinary object, so counting and weak references need nothing more.
#import <Foundation/NSObject.h>

#include <mutex>

#include "sdk/objc/runtime.h"

using namespace anymetal::objc;

namespace {

enum : int32_t { kOnHeap = 1 << 24, kHasHelpers = 1 << 25, kIsGlobal = 1 << 28 };

struct Block {
  Class isa;
  int32_t flags;
  int32_t reserved;
  void* invoke;
  const struct {
    size_t reserved;
    size_t size;
    void (*copy)(Block* to, const Block* from);
    void (*dispose)(const Block*);
  }* descriptor;
};

// A __block variable. On the heap, the low bits of its flags count its users.
struct Variable {
  void* isa;
  Variable* forwarding;
  int32_t flags;
  uint32_t size;
  void (*move)(Variable* to, Variable* from);
  void (*destroy)(Variable*);
};

// What a block holds. A __block variable's own helper adds 128, and then nothing is owned.
enum : uint8_t { kObject = 3, kBlock = 7, kVariable = 8, kWeakVariable = 24 };

int32_t flagsOf(const Variable* variable) {
  return __atomic_load_n(&variable->flags, __ATOMIC_RELAXED);
}

// The threads of a dispatch_apply may each be the first to take a variable off the stack.
Variable* retainVariable(Variable* variable) {
  [[clang::no_destroy]] static std::recursive_mutex moving;  // its value may be a block that has it
  std::unique_lock lock(moving, std::defer_lock);
  if (!(flagsOf(variable) & kOnHeap)) lock.lock();
  if (flagsOf(variable->forwarding) & kOnHeap) {
    __atomic_fetch_add(&variable->forwarding->flags, 1, __ATOMIC_RELAXED);
    return variable->forwarding;
  }
  auto* copy = static_cast<Variable*>(malloc(variable->size));
  if (!copy) fatal("out of memory for a __block variable");
  memcpy(copy, variable, variable->size);
  copy->flags |= kOnHeap | 2;  // the block, and the scope of the variable
  copy->forwarding = variable->forwarding = copy;
  if (copy->flags & kHasHelpers) copy->move(copy, variable);
  return copy;
}

void releaseVariable(Variable* variable) {
  variable = variable->forwarding;
  if (!(flagsOf(variable) & kOnHeap)) return;
  const int32_t flags = __atomic_sub_fetch(&variable->flags, 1, __ATOMIC_ACQ_REL);
  if (flags & (kOnHeap - 1)) return;
  if (flags & kHasHelpers) variable->destroy(variable);
  free(variable);
}

}  // namespace

@interface NSBlock : NSObject <NSCopying>
@end
@interface AMStackBlock : NSBlock
@end
@interface AMGlobalBlock : NSBlock
@end
@interface AMHeapBlock : NSBlock
@end

// clang takes the addresses of these for the classes.
OBJC_EXPORT char _NSConcreteStackBlock[];
OBJC_EXPORT char _NSConcreteGlobalBlock[];
asm(".globl _NSConcreteStackBlock, _NSConcreteGlobalBlock\n"
    ".set _NSConcreteStackBlock, ._OBJC_CLASS_AMStackBlock\n"
    ".set _NSConcreteGlobalBlock, ._OBJC_CLASS_AMGlobalBlock");

@implementation NSBlock
- (id)copyWithZone:(NSZone*)zone {
  return static_cast<id>(_Block_copy(self));
}
@end

@implementation AMStackBlock
+ (void)load {
  markStatic(self, _NSConcreteStackBlock);
}
@end

@implementation AMGlobalBlock
+ (void)load {
  markStatic(self, _NSConcreteGlobalBlock);
}
@end

@implementation AMHeapBlock
- (void)dealloc {
  const auto* block = reinterpret_cast<const Block*>(self);
  if (block->flags & kHasHelpers) block->descriptor->dispose(block);
  [super dealloc];
}
@end

void* _Block_copy(const void* block) {
  auto* layout = static_cast<Block*>(const_cast<void*>(block));
  if (!layout || (layout->flags & kIsGlobal)) return layout;
  if (layout->flags & kOnHeap) return rootRetain(reinterpret_cast<id>(layout));
  auto* copy = reinterpret_cast<Block*>(allocate(layout->descriptor->size));
  memcpy(static_cast<void*>(copy), layout, layout->descriptor->size);
  copy->isa = [AMHeapBlock class];
  copy->flags |= kOnHeap;
  if (layout->flags & kHasHelpers) layout->descriptor->copy(copy, layout);
  return copy;
}

void _Block_release(const void* block) {
  auto* layout = static_cast<Block*>(const_cast<void*>(block));
  if (layout && (layout->flags & kOnHeap)) rootRelease(reinterpret_cast<id>(layout));
}

OBJC_EXPORT void* objc_retainBlock(const void* block) { return _Block_copy(block); }

OBJC_EXPORT void _Block_object_assign(void** to, void* from, int kind) {
  if (kind == kObject) {
    *to = objc_retain(static_cast<id>(from));
  } else if (kind == kBlock) {
    *to = _Block_copy(from);
  } else if (kind == kVariable || kind == kWeakVariable) {
    *to = retainVariable(static_cast<Variable*>(from));
  } else {
    *to = from;
  }
}

OBJC_EXPORT void _Block_object_dispose(void* held, int kind) {
  if (kind == kObject) {
    objc_release(static_cast<id>(held));
  } else if (kind == kBlock) {
    _Block_release(held);
  } else if (kind == kVariable || kind == kWeakVariable) {
    releaseVariable(static_cast<Variable*>(held));
  }
}
