// The process and the machine, as NSProcessInfo, sysctl and Mach show them.
#include <linux/futex.h>
#include <os/lock.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>

#include <atomic>
#include <tuple>

#include "core/support/processors_linux.h"
#include "sdk/foundation/support.h"

using namespace anymetal::foundation;

namespace {

uint64_t nanosecondsOf(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

NSString* contentsOf(NSString* path) {
  NSData* data = [NSData dataWithContentsOfFile:path];
  return makeString({static_cast<const char*>(data.bytes), data.length});
}

NSString* processorName() {
  NSScanner* scanner = [NSScanner scannerWithString:contentsOf(@"/proc/cpuinfo")];
  NSString* name = @"unknown";
  [scanner scanUpToString:@"model name" intoString:nil];
  [scanner scanUpToString:@":" intoString:nil];
  [scanner scanString:@":" intoString:nil];
  [scanner scanUpToString:@"\n" intoString:&name];
  return name;
}

int processors() { return static_cast<int>(anymetal::core::countProcessors()); }

// Of those processors. Threads of one core list the same siblings.
int physicalCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  NSMutableSet* cores = [NSMutableSet new];
  for (int i = 0; i < CPU_SETSIZE; ++i) {
    if (!CPU_ISSET(i, &allowed)) continue;
    NSString* siblings = contentsOf([NSString
        stringWithFormat:@"/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", i]);
    [cores addObject:siblings.length > 0 ? siblings : @(i)];
  }
  return MIN(static_cast<int>(cores.count), processors());
}

template <typename Number>
std::string bytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string bytesOf(NSString* text) { return std::string(text.UTF8String) + '\0'; }

// Empty for a name that is not known.
std::string factNamed(std::string name) {
  // All cores are of one kind.
  if (name.rfind("hw.perflevel0.", 0) == 0) name.erase(3, strlen("perflevel0."));
  NSProcessInfo* process = NSProcessInfo.processInfo;
  if (name == "hw.ncpu" || name == "hw.activecpu" || name == "hw.logicalcpu" ||
      name == "hw.logicalcpu_max") {
    return bytesOf(processors());
  }
  if (name == "hw.physicalcpu" || name == "hw.physicalcpu_max") return bytesOf(physicalCores());
  if (name == "hw.nperflevels") return bytesOf(1);
  if (name == "hw.memsize") return bytesOf(process.physicalMemory);
  if (name == "hw.pagesize") return bytesOf(sysconf(_SC_PAGESIZE));
  if (name == "hw.cachelinesize") return bytesOf(MAX(sysconf(_SC_LEVEL1_DCACHE_LINESIZE), 64L));
  if (name == "hw.model") return bytesOf(@"anymetal");
  if (name == "hw.machine") return bytesOf(TARGET_CPU_ARM64 ? @"arm64" : @"x86_64");
  if (name == "machdep.cpu.brand_string") return bytesOf(processorName());
  if (name == "kern.osproductversion") {
    const NSOperatingSystemVersion version = process.operatingSystemVersion;
    return bytesOf(static_cast<NSString*>(
        [NSString stringWithFormat:@"%ld.%ld", version.majorVersion, version.minorVersion]));
  }
  return "";
}

int failWith(int number) {
  errno = number;
  return -1;
}

}  // namespace

@implementation NSProcessInfo

+ (NSProcessInfo*)processInfo {
  ANYMETAL_FOREVER static NSProcessInfo* info = [NSProcessInfo new];
  return info;
}

- (instancetype)init {
  NSArray* parts = [contentsOf(@"/proc/self/cmdline") componentsSeparatedByString:@"\0"];
  _arguments = [parts subarrayWithRange:NSMakeRange(0, parts.count - 1)];
  _processName = makeString(program_invocation_short_name);
  return self;
}

- (NSDictionary<NSString*, NSString*>*)environment {
  NSMutableDictionary* variables = [NSMutableDictionary new];
  for (char** entry = environ; entry && *entry; ++entry) {
    if (const char* equals = strchr(*entry, '=')) {
      variables[makeString({*entry, static_cast<size_t>(equals - *entry)})] =
          makeString(equals + 1);
    }
  }
  return variables;
}

- (int)processIdentifier {
  return getpid();
}

- (NSString*)globallyUniqueString {
  static std::atomic<unsigned long> count;
  return [NSString stringWithFormat:@"%016lX-%d-%016lX-%lu", self.hostName.hash, getpid(),
                                    nanosecondsOf(CLOCK_REALTIME), ++count];
}

- (NSString*)hostName {
  utsname names{};
  uname(&names);
  return makeString(names.nodename);
}

- (NSUInteger)processorCount {
  return processors();
}

- (NSUInteger)activeProcessorCount {
  return processors();
}

- (unsigned long long)physicalMemory {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

- (NSTimeInterval)systemUptime {
  return double(mach_absolute_time()) / 1e9;
}

- (NSOperatingSystemVersion)operatingSystemVersion {
  const char* named = getenv("ANYMETAL_SDK_MACOS");
  if (!named || !*named) return {__MAC_OS_X_VERSION_MAX_ALLOWED / 10000, 0, 0};
  NSArray<NSString*>* parts =
      [[@(named) stringByAppendingString:@".0.0"] componentsSeparatedByString:@"."];
  if (parts[0].integerValue <= 0 || named[strspn(named, "0123456789.")] != '\0') {
    anymetal::objc::fatal("ANYMETAL_SDK_MACOS must be a version such as 15.4, got '%s'", named);
  }
  return {parts[0].integerValue, parts[1].integerValue, parts[2].integerValue};
}

- (NSString*)operatingSystemVersionString {
  const auto [major, minor, patch] = self.operatingSystemVersion;
  return [NSString stringWithFormat:@"Version %ld.%ld.%ld (anymetal)", major, minor, patch];
}

- (BOOL)isOperatingSystemAtLeastVersion:(NSOperatingSystemVersion)version {
  const auto [major, minor, patch] = self.operatingSystemVersion;
  return std::tie(major, minor, patch) >=
         std::tie(version.majorVersion, version.minorVersion, version.patchVersion);
}

@end

int sysctlbyname(const char* name, void* value, size_t* size, void* newValue, size_t) {
  std::string fact;
  @autoreleasepool {
    fact = factNamed(name);
  }
  if (fact.empty()) return failWith(ENOENT);
  if (newValue) return failWith(EPERM);
  if (!size) return value ? failWith(EINVAL) : 0;
  // A Mac narrows a 64-bit number that fits, for a caller that has an int.
  if (value && *size == 4 && fact.size() == 8 && fact.compare(4, 4, "\0\0\0\0", 4) == 0)
    fact.resize(4);
  if (value && *size < fact.size()) return failWith(ENOMEM);
  if (value) memcpy(value, fact.data(), fact.size());
  *size = fact.size();
  return 0;
}

int sysctl(int* name, unsigned length, void* value, size_t* size, void* newValue, size_t newSize) {
  const int which = length == 2 && name[0] == CTL_HW ? name[1] : 0;
  const char* text = which == HW_MODEL                          ? "hw.model"
                     : which == HW_NCPU || which == HW_AVAILCPU ? "hw.ncpu"
                     : which == HW_PAGESIZE                     ? "hw.pagesize"
                     : which == HW_MEMSIZE                      ? "hw.memsize"
                                                                : "";
  return sysctlbyname(text, value, size, newValue, newSize);
}

vm_size_t vm_page_size = sysconf(_SC_PAGESIZE);

kern_return_t vm_allocate(vm_map_t, vm_address_t* address, vm_size_t size, int flags) {
  if (size == 0) return *address = 0, KERN_SUCCESS;
  const bool anywhere = flags & VM_FLAGS_ANYWHERE;
  void* wanted = anywhere ? nullptr : reinterpret_cast<void*>(*address & -vm_page_size);
  void* pages = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return KERN_NO_SPACE;
  if (!anywhere && pages != wanted) return munmap(pages, size), KERN_NO_SPACE;
  // Large blocks are mostly for buffers, whose kernels then meet far fewer page faults.
  if (size >= vm_size_t{4} << 20) madvise(pages, size, MADV_HUGEPAGE);
  *address = reinterpret_cast<vm_address_t>(pages);
  return KERN_SUCCESS;
}

kern_return_t vm_deallocate(vm_map_t, vm_address_t address, vm_size_t size) {
  const vm_address_t start = address & -vm_page_size;
  const bool done =
      size == 0 || munmap(reinterpret_cast<void*>(start), address - start + size) == 0;
  return done ? KERN_SUCCESS : KERN_INVALID_ARGUMENT;
}

uint64_t mach_absolute_time() { return nanosecondsOf(CLOCK_MONOTONIC); }
uint64_t mach_continuous_time() { return nanosecondsOf(CLOCK_BOOTTIME); }

kern_return_t mach_timebase_info(mach_timebase_info_t info) {
  *info = {1, 1};
  return KERN_SUCCESS;
}

// The state is 0 when it is free, 1 when it is held, and 2 when another thread may be waiting.
bool os_unfair_lock_trylock(os_unfair_lock_t lock) {
  uint32_t expected = 0;
  return __atomic_compare_exchange_n(&lock->state, &expected, 1, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

void os_unfair_lock_lock(os_unfair_lock_t lock) {
  if (os_unfair_lock_trylock(lock)) return;
  while (__atomic_exchange_n(&lock->state, 2, __ATOMIC_ACQUIRE) != 0) {
    syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
}

void os_unfair_lock_unlock(os_unfair_lock_t lock) {
  if (__atomic_exchange_n(&lock->state, 0, __ATOMIC_RELEASE) == 2) {
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
  }
}
