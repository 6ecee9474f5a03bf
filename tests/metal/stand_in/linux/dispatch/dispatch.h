// As on a Mac, dispatch objects are Objective-C objects, which ARC owns.
#pragma once

#import <objc/NSObject.h>
#include <stddef.h>

typedef NSObject* dispatch_queue_t;
typedef NSObject* dispatch_data_t;
typedef void (^dispatch_block_t)();

#define DISPATCH_QUEUE_SERIAL nullptr
#define DISPATCH_DATA_DESTRUCTOR_DEFAULT nullptr
#define DISPATCH_RETURNS_RETAINED __attribute__((ns_returns_retained))

extern "C" {
DISPATCH_RETURNS_RETAINED dispatch_queue_t dispatch_queue_create(const char* label, void* kind);
DISPATCH_RETURNS_RETAINED dispatch_data_t dispatch_data_create(const void* bytes, size_t size,
                                                               dispatch_queue_t queue,
                                                               dispatch_block_t destructor);
void dispatch_assert_queue(dispatch_queue_t queue);
void dispatch_sync(dispatch_queue_t queue, __attribute__((noescape)) dispatch_block_t block);
}
