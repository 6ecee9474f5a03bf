// The part of Foundation that the back end uses. test_api.py checks it against Apple's.
#pragma once

// For a Mac, zig supplies Apple's own three. For Linux they are in ../../linux.
#import <Availability.h>
#import <dispatch/dispatch.h>
#import <objc/NSObject.h>

typedef NSUInteger NSStringEncoding;
enum : NSStringEncoding { NSUTF8StringEncoding = 4, NSISOLatin1StringEncoding = 5 };

@interface NSString : NSObject
+ (instancetype)stringWithCString:(const char*)text encoding:(NSStringEncoding)encoding;
@property(readonly) const char* UTF8String __attribute__((objc_returns_inner_pointer));
@end

@interface NSArray<Item> : NSObject
@property(readonly) NSUInteger count;
- (Item)objectAtIndex:(NSUInteger)index;
@end

@interface NSEnumerator<Item> : NSObject
- (Item)nextObject;
@end

@interface NSDictionary<Key, Item> : NSObject
- (NSEnumerator<Key>*)keyEnumerator;
- (Item)objectForKey:(Key)key;
@end

@interface NSError : NSObject
@property(readonly) NSString* localizedDescription;
@end

struct NSOperatingSystemVersion {
  NSInteger majorVersion, minorVersion, patchVersion;
};

@interface NSProcessInfo : NSObject
+ (NSProcessInfo*)processInfo;
@property(readonly) NSOperatingSystemVersion operatingSystemVersion;
@end

@interface NSURL : NSObject
+ (NSURL*)fileURLWithPath:(NSString*)path;
@end
