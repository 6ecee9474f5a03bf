// Strings, collections, errors and dispatch queues.
#include <iconv.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "object.h"

namespace stand_in {
namespace {

using Items = std::vector<Held>;
using Entries = std::map<std::string, Held>;

struct SerialQueue {
  std::mutex mutex;
  std::atomic<std::thread::id> user;
};

bool toUtf8(const char* encoding, std::string text, std::string& result) {
  result.resize(2 * text.size());
  char* in = text.data();
  char* out = result.data();
  size_t left = text.size();
  size_t room = result.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  iconv(converter, &in, &left, &out, &room);
  iconv_close(converter);
  result.resize(result.size() - room);
  return left == 0;
}

}  // namespace

NSString* makeString(std::string text) {
  return objc_autorelease(make("NSString", std::move(text)));
}

NSError* makeError(std::string description) {
  return objc_autorelease(make("NSError", std::move(description)));
}

NSArray* makeArray(const std::vector<id>& items) {
  Items held;
  for (id item : items) held.push_back(hold(item));
  return objc_autorelease(make("NSArray", std::move(held)));
}

NSDictionary* makeDictionary(const std::vector<std::pair<std::string, id>>& entries) {
  Entries held;
  for (const auto& [key, item] : entries) held[key] = hold(item);
  return objc_autorelease(make("NSDictionary", std::move(held)));
}

id fail(NSError** error, std::string description) {
  if (error) *error = makeError(std::move(description));
  return nil;
}

}  // namespace stand_in

using namespace stand_in;

@implementation NSString
+ (instancetype)stringWithCString:(const char*)text encoding:(NSStringEncoding)encoding {
  std::string converted;
  const bool valid = toUtf8(encoding == NSUTF8StringEncoding ? "UTF-8" : "LATIN1", text, converted);
  return valid ? makeString(converted) : nil;
}
- (const char*)UTF8String {
  return textOf(self).c_str();
}
@end

@implementation NSArray
- (NSUInteger)count {
  return stateOf<Items>(self).size();
}
- (id)objectAtIndex:(NSUInteger)index {
  require(index < self.count, "an index is within its array");
  return stateOf<Items>(self)[index].get();
}
@end

@implementation NSEnumerator
- (id)nextObject {
  auto& left = stateOf<std::vector<std::string>>(self);
  if (left.empty()) return nil;
  NSString* key = makeString(left.back());
  left.pop_back();
  return key;
}
@end

@implementation NSDictionary
- (NSEnumerator*)keyEnumerator {
  std::vector<std::string> keys;
  for (const auto& entry : stateOf<Entries>(self)) keys.push_back(entry.first);
  return objc_autorelease(make("NSEnumerator", keys));
}
- (id)objectForKey:(id)key {
  const auto found = stateOf<Entries>(self).find(textOf(key));
  return found == stateOf<Entries>(self).end() ? nil : found->second.get();
}
@end

@implementation NSError
- (NSString*)localizedDescription {
  return makeString(textOf(self));
}
@end

@implementation NSURL
+ (NSURL*)fileURLWithPath:(NSString*)path {
  return objc_autorelease(make("NSURL", textOf(path)));
}
@end

dispatch_queue_t dispatch_queue_create(const char*, void*) {
  return makeObject("NSObject", std::make_shared<SerialQueue>());
}

dispatch_data_t dispatch_data_create(const void* bytes, size_t size, dispatch_queue_t,
                                     dispatch_block_t destructor) {
  require(!destructor, "dispatch data is copied");
  return make("NSObject", std::string(static_cast<const char*>(bytes), size));
}

void dispatch_assert_queue(dispatch_queue_t queue) {
  require(stateOf<SerialQueue>(queue).user == std::this_thread::get_id(),
          "code that asserts a queue runs on it");
}

void dispatch_sync(dispatch_queue_t queue, __attribute__((noescape)) dispatch_block_t block) {
  count("dispatch_sync");
  auto& serial = stateOf<SerialQueue>(queue);
  require(serial.user != std::this_thread::get_id(), "a serial queue does not wait for itself");
  const std::scoped_lock lock(serial.mutex);
  serial.user = std::this_thread::get_id();
  try {
    block();
  } catch (...) {
    violation("no exception leaves dispatch_sync");
  }
  serial.user = std::thread::id();
}
