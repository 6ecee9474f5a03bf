// The part of Metal that the back end and its tests use. Under ARC a selector that is not declared
// does not compile, so checking this file against Apple's, as test_api.py does, checks the back
// end. What is not marked otherwise is in macOS 14.
#pragma once

#import <Foundation/Foundation.h>
#include <stdint.h>

#define MACOS_15 __attribute__((availability(macos, introduced = 15.0)))
#define UNTIL_MACOS_15 __attribute__((availability(macos, introduced = 10.11, deprecated = 15.0)))
#define HAS_SDK_15 (__MAC_OS_X_VERSION_MAX_ALLOWED >= 150000)

struct MTLSize {
  NSUInteger width, height, depth;
};

inline MTLSize MTLSizeMake(NSUInteger width, NSUInteger height, NSUInteger depth) {
  return {width, height, depth};
}

// clang-format off
enum MTLDataType : NSUInteger {
  MTLDataTypeNone = 0, MTLDataTypeStruct = 1, MTLDataTypeArray = 2, MTLDataTypePointer = 60,
  MTLDataTypeFloat = 3, MTLDataTypeFloat2x2 = 7, MTLDataTypeFloat4x4 = 15,
  MTLDataTypeHalf = 16, MTLDataTypeHalf2x2 = 20, MTLDataTypeHalf4x4 = 28,
  MTLDataTypeInt = 29, MTLDataTypeInt4 = 32, MTLDataTypeUInt = 33, MTLDataTypeUInt4 = 36,
  MTLDataTypeShort = 37, MTLDataTypeShort4 = 40, MTLDataTypeUShort = 41, MTLDataTypeUShort4 = 44,
  MTLDataTypeChar = 45, MTLDataTypeChar4 = 48, MTLDataTypeUChar = 49, MTLDataTypeUChar4 = 52,
  MTLDataTypeBool = 53, MTLDataTypeBool4 = 56, MTLDataTypeLong = 81, MTLDataTypeLong4 = 84,
  MTLDataTypeULong = 85, MTLDataTypeULong4 = 88, MTLDataTypeBFloat = 121, MTLDataTypeBFloat4 = 124,
};
enum MTLGPUFamily : NSInteger {
  MTLGPUFamilyApple4 = 1004, MTLGPUFamilyApple5 = 1005, MTLGPUFamilyApple6 = 1006,
  MTLGPUFamilyApple7 = 1007, MTLGPUFamilyMac2 = 2002, MTLGPUFamilyMetal3 = 5001,
};
enum MTLLanguageVersion : NSUInteger {
  MTLLanguageVersion2_0 = 131072, MTLLanguageVersion3_1 = 196609,
#if HAS_SDK_15
  MTLLanguageVersion3_2 MACOS_15 = 196610,
#endif
};
enum MTLCommandBufferStatus : NSUInteger {
  MTLCommandBufferStatusNotEnqueued = 0, MTLCommandBufferStatusCommitted = 2,
  MTLCommandBufferStatusCompleted = 4, MTLCommandBufferStatusError = 5,
};
enum MTLArgumentBuffersTier : NSUInteger { MTLArgumentBuffersTier1 = 0, MTLArgumentBuffersTier2 = 1 };
enum MTLBindingAccess : NSUInteger { MTLBindingAccessReadOnly = 0, MTLBindingAccessReadWrite = 1 };
enum MTLBindingType : NSInteger { MTLBindingTypeBuffer = 0, MTLBindingTypeThreadgroupMemory = 1 };
enum MTLCaptureDestination : NSInteger { MTLCaptureDestinationGPUTraceDocument = 2 };
enum MTLFunctionType : NSUInteger { MTLFunctionTypeKernel = 3 };
enum MTLStorageMode : NSUInteger { MTLStorageModeShared = 0, MTLStorageModePrivate = 2 };
#if HAS_SDK_15
enum MACOS_15 MTLMathMode : NSInteger { MTLMathModeSafe = 0, MTLMathModeFast = 2 };
enum MACOS_15 MTLMathFloatingPointFunctions : NSInteger {
  MTLMathFloatingPointFunctionsFast = 0, MTLMathFloatingPointFunctionsPrecise = 1,
};
#endif

// In C++, a set of options is a plain integer.
typedef NSUInteger MTLPipelineOption;
enum : MTLPipelineOption {
#if HAS_SDK_15
  MTLPipelineOptionBindingInfo = 1,
#else
  MTLPipelineOptionArgumentInfo = 1,
#endif
  MTLPipelineOptionBufferTypeInfo = 2,
};
typedef NSUInteger MTLResourceOptions;
enum : MTLResourceOptions { MTLResourceStorageModeShared = 0, MTLResourceStorageModePrivate = 32 };
typedef NSUInteger MTLResourceUsage;
enum : MTLResourceUsage { MTLResourceUsageRead = 1, MTLResourceUsageWrite = 2 };
// clang-format on

@protocol MTLDevice;
@class MTLArrayType, MTLPointerType, MTLStructType;

@interface MTLStructMember : NSObject
@property(readonly) NSString* name;
@property(readonly) NSUInteger offset;
@property(readonly) MTLDataType dataType;
- (MTLStructType*)structType;
- (MTLArrayType*)arrayType;
- (MTLPointerType*)pointerType;
@end

@interface MTLStructType : NSObject
@property(readonly) NSArray<MTLStructMember*>* members;
@end

@interface MTLArrayType : NSObject
@property(readonly) MTLDataType elementType;
@property(readonly) NSUInteger arrayLength;
@property(readonly) NSUInteger stride;
- (MTLStructType*)elementStructType;
- (MTLArrayType*)elementArrayType;
- (MTLPointerType*)elementPointerType;
@end

@interface MTLPointerType : NSObject
@property(readonly) MTLDataType elementType;
@property(readonly) MTLBindingAccess access;
@property(readonly) NSUInteger alignment;
@property(readonly) NSUInteger dataSize;
- (MTLStructType*)elementStructType;
- (MTLArrayType*)elementArrayType;
@end

@protocol MTLBinding <NSObject>
@property(readonly) NSString* name;
@property(readonly) MTLBindingType type;
@property(readonly) MTLBindingAccess access;
@property(readonly) NSUInteger index;
@property(readonly, getter=isUsed) BOOL used;
@end

@protocol MTLBufferBinding <MTLBinding>
@property(readonly) NSUInteger bufferAlignment;
@property(readonly) NSUInteger bufferDataSize;
@property(readonly) MTLDataType bufferDataType;
@property(readonly) MTLStructType* bufferStructType;
@property(readonly) MTLPointerType* bufferPointerType;
@end

@protocol MTLThreadgroupBinding <MTLBinding>
@property(readonly) NSUInteger threadgroupMemoryAlignment;
@property(readonly) NSUInteger threadgroupMemoryDataSize;
@end

@interface MTLComputePipelineReflection : NSObject
@property(readonly) NSArray<id<MTLBinding>>* bindings;
@end

@interface MTLCompileOptions : NSObject
@property(nonatomic) MTLLanguageVersion languageVersion;
@property(nonatomic) BOOL fastMathEnabled UNTIL_MACOS_15;
#if HAS_SDK_15
@property(nonatomic) MTLMathMode mathMode MACOS_15;
@property(nonatomic) MTLMathFloatingPointFunctions mathFloatingPointFunctions MACOS_15;
#endif
@end

@interface MTLFunctionConstant : NSObject
@property(readonly) MTLDataType type;
@property(readonly) NSUInteger index;
@property(readonly) BOOL required;
@end

@interface MTLFunctionConstantValues : NSObject
- (void)setConstantValue:(const void*)value type:(MTLDataType)type atIndex:(NSUInteger)index;
@end

@protocol MTLFunction <NSObject>
@property(readonly) MTLFunctionType functionType;
@property(readonly) NSDictionary<NSString*, MTLFunctionConstant*>* functionConstantsDictionary;
@end

@protocol MTLLibrary <NSObject>
@property(readonly) NSArray<NSString*>* functionNames;
- (id<MTLFunction>)newFunctionWithName:(NSString*)name;
- (id<MTLFunction>)newFunctionWithName:(NSString*)name
                        constantValues:(MTLFunctionConstantValues*)values
                                 error:(NSError**)error;
@end

@protocol MTLComputePipelineState <NSObject>
@property(readonly) NSUInteger maxTotalThreadsPerThreadgroup;
@property(readonly) NSUInteger threadExecutionWidth;
@property(readonly) NSUInteger staticThreadgroupMemoryLength;
@end

@protocol MTLResource <NSObject>
@property(readonly) id<MTLDevice> device;
@property(readonly) MTLStorageMode storageMode;
@end

@protocol MTLBuffer <MTLResource>
@property(readonly) NSUInteger length;
@property(readonly) uint64_t gpuAddress;
- (void*)contents __attribute__((objc_returns_inner_pointer));
@end

@protocol MTLFence <NSObject>
@end

@protocol MTLCommandEncoder <NSObject>
- (void)endEncoding;
@end

@protocol MTLComputeCommandEncoder <MTLCommandEncoder>
- (void)setComputePipelineState:(id<MTLComputePipelineState>)state;
- (void)setBuffer:(id<MTLBuffer>)buffer offset:(NSUInteger)offset atIndex:(NSUInteger)index;
- (void)setBytes:(const void*)bytes length:(NSUInteger)length atIndex:(NSUInteger)index;
- (void)setThreadgroupMemoryLength:(NSUInteger)length atIndex:(NSUInteger)index;
- (void)useResource:(id<MTLResource>)resource usage:(MTLResourceUsage)usage;
- (void)dispatchThreads:(MTLSize)threads threadsPerThreadgroup:(MTLSize)size;
- (void)dispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)size;
- (void)waitForFence:(id<MTLFence>)fence;
- (void)updateFence:(id<MTLFence>)fence;
@end

@protocol MTLCommandBuffer <NSObject>
@property(readonly) id<MTLDevice> device;
@property(readonly) MTLCommandBufferStatus status;
@property(readonly) NSError* error;
@property(readonly) double GPUStartTime;
@property(readonly) double GPUEndTime;
- (id<MTLComputeCommandEncoder>)computeCommandEncoder;
- (void)addCompletedHandler:(void (^)(id<MTLCommandBuffer>))handler;
- (void)commit;
- (void)waitUntilCompleted;
@end

@protocol MTLCommandQueue <NSObject>
- (id<MTLCommandBuffer>)commandBuffer;
@end

@protocol MTLDevice <NSObject>
@property(readonly) NSString* name;
@property(readonly) NSUInteger maxBufferLength;
@property(readonly) uint64_t recommendedMaxWorkingSetSize;
@property(readonly) MTLArgumentBuffersTier argumentBuffersSupport;
- (BOOL)supportsFamily:(MTLGPUFamily)family;
- (id<MTLCommandQueue>)newCommandQueue;
- (id<MTLFence>)newFence;
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(MTLResourceOptions)options;
- (id<MTLBuffer>)newBufferWithBytesNoCopy:(void*)pointer
                                   length:(NSUInteger)length
                                  options:(MTLResourceOptions)options
                              deallocator:(void (^)(void*, NSUInteger))deallocator;
- (id<MTLLibrary>)newLibraryWithSource:(NSString*)source
                               options:(MTLCompileOptions*)options
                                 error:(NSError**)error;
- (id<MTLLibrary>)newLibraryWithURL:(NSURL*)url error:(NSError**)error;
- (id<MTLLibrary>)newLibraryWithData:(dispatch_data_t)data error:(NSError**)error;
- (id<MTLComputePipelineState>)newComputePipelineStateWithFunction:(id<MTLFunction>)function
                                                             error:(NSError**)error;
- (id<MTLComputePipelineState>)
    newComputePipelineStateWithFunction:(id<MTLFunction>)function
                                options:(MTLPipelineOption)options
                             reflection:(MTLComputePipelineReflection**)reflection
                                  error:(NSError**)error;
@end

@interface MTLCaptureDescriptor : NSObject
@property(nonatomic, strong) id captureObject;
@property(nonatomic) MTLCaptureDestination destination;
@property(nonatomic, strong) NSURL* outputURL;
@end

@interface MTLCaptureManager : NSObject
+ (MTLCaptureManager*)sharedCaptureManager;
@property(readonly) BOOL isCapturing;
- (BOOL)supportsDestination:(MTLCaptureDestination)destination;
- (BOOL)startCaptureWithDescriptor:(MTLCaptureDescriptor*)descriptor error:(NSError**)error;
- (void)stopCapture;
@end

extern "C" __attribute__((ns_returns_retained)) id<MTLDevice> MTLCreateSystemDefaultDevice();
