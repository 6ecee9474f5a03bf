// The C interface: what <anymetal/anymetal.h> offers, through opaque handles and status codes.
//
// No exception crosses it. A call that fails returns a status other than ANYMETAL_OK, sets a handle
// that it was to give to null, and leaves its reason in anymetal_last_error(). Any number of
// threads may use a library, function or buffer at once. Handles may be released in any order.
#ifndef ANYMETAL_C_API_H
#define ANYMETAL_C_API_H

#include <anymetal/export.h>
#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size)
#ifdef __cplusplus
extern "C" {
#endif

typedef enum anymetal_status {
  ANYMETAL_OK = 0,
  ANYMETAL_ERROR = 1,           // none of the others: a damaged file, or a missing device
  ANYMETAL_ARGUMENT_ERROR = 2,  // a size, name or value is wrong, and nothing has run
  ANYMETAL_TYPE_ERROR = 3,      // an argument is missing or of the wrong type, and nothing has run
  ANYMETAL_COMPILE_ERROR = 4,
  ANYMETAL_KERNEL_ERROR = 5,
  ANYMETAL_OUT_OF_MEMORY = 6
} anymetal_status;

typedef struct anymetal_options anymetal_options;
typedef struct anymetal_library anymetal_library;
typedef struct anymetal_constants anymetal_constants;
typedef struct anymetal_function anymetal_function;
typedef struct anymetal_buffer anymetal_buffer;
typedef struct anymetal_texture anymetal_texture;

// An extent. A dimension that is not used is 1.
typedef struct anymetal_size {
  uint64_t x, y, z;
} anymetal_size;

// A kernel's parameter that the host binds. Its texts last as long as the function's handle.
typedef struct anymetal_parameter {
  const char* name;
  const char* address_space;  // "device", "constant", "threadgroup", "texture" or "sampler"
  const char* type;           // its own, or what it points or refers to, as Metal spells it
  uint64_t size;              // of that type, in bytes
  uint64_t alignment;
  unsigned index;  // among those of its kind, as in [[buffer(0)]] or [[texture(0)]]
} anymetal_parameter;

// The enums for textures and samplers have the numbers of Metal's.
typedef enum anymetal_texture_type {
  ANYMETAL_TEXTURE_1D = 0,
  ANYMETAL_TEXTURE_1D_ARRAY = 1,
  ANYMETAL_TEXTURE_2D = 2,
  ANYMETAL_TEXTURE_2D_ARRAY = 3,
  ANYMETAL_TEXTURE_CUBE = 5,
  ANYMETAL_TEXTURE_CUBE_ARRAY = 6,
  ANYMETAL_TEXTURE_3D = 7,
  ANYMETAL_TEXTURE_BUFFER = 9
} anymetal_texture_type;

// After the width, 0 stands for 1, or for no padding.
typedef struct anymetal_texture_descriptor {
  anymetal_texture_type type;
  const char* format;  // Metal's name for it, as Swift spells it: "bgra8Unorm_srgb"
  uint32_t width, height, depth;
  uint32_t layers;  // of an array. Of an array of cubes, the cubes
  uint32_t levels;  // they follow each other in memory, the largest first
  // From one row to the next, and from one slice, layer or face to the next. Only a texture of one
  // level can be padded.
  uint64_t row_bytes, image_bytes;
} anymetal_texture_descriptor;

// One mip level of a texture.
typedef struct anymetal_texture_level {
  void* data;  // null if the host cannot address it
  uint32_t width, height;
  uint32_t images;  // its slices or layers, and six for each cube: +X, -X, +Y, -Y, +Z, -Z
  uint64_t offset;  // in its buffer
  uint64_t row_bytes, image_bytes;
} anymetal_texture_level;

typedef enum anymetal_filter { ANYMETAL_FILTER_NEAREST, ANYMETAL_FILTER_LINEAR } anymetal_filter;

typedef enum anymetal_mip_filter {
  ANYMETAL_MIP_FILTER_NONE,
  ANYMETAL_MIP_FILTER_NEAREST,
  ANYMETAL_MIP_FILTER_LINEAR
} anymetal_mip_filter;

typedef enum anymetal_address {
  ANYMETAL_ADDRESS_CLAMP_TO_EDGE,
  ANYMETAL_ADDRESS_MIRRORED_CLAMP_TO_EDGE,
  ANYMETAL_ADDRESS_REPEAT,
  ANYMETAL_ADDRESS_MIRRORED_REPEAT,
  ANYMETAL_ADDRESS_CLAMP_TO_ZERO,
  ANYMETAL_ADDRESS_CLAMP_TO_BORDER
} anymetal_address;

typedef enum anymetal_border_color {
  ANYMETAL_BORDER_TRANSPARENT_BLACK,
  ANYMETAL_BORDER_OPAQUE_BLACK,
  ANYMETAL_BORDER_OPAQUE_WHITE
} anymetal_border_color;

typedef enum anymetal_compare {
  ANYMETAL_COMPARE_NEVER,
  ANYMETAL_COMPARE_LESS,
  ANYMETAL_COMPARE_EQUAL,
  ANYMETAL_COMPARE_LESS_EQUAL,
  ANYMETAL_COMPARE_GREATER,
  ANYMETAL_COMPARE_NOT_EQUAL,
  ANYMETAL_COMPARE_GREATER_EQUAL,
  ANYMETAL_COMPARE_ALWAYS
} anymetal_compare;

// All zeros are the defaults of MTLSamplerDescriptor.
typedef struct anymetal_sampler {
  anymetal_filter min_filter, mag_filter;
  anymetal_mip_filter mip_filter;
  anymetal_address address[3];  // along x, y and z
  int pixel_coordinates;        // else they are normalised
  anymetal_border_color border_color;
  anymetal_compare compare;
  unsigned max_anisotropy;  // 0 stands for 1
  int clamps_lod;           // else the next two do not count
  float lod_min, lod_max;
} anymetal_sampler;

// A pointer, texture or sampler in a struct, where it takes 8 bytes and is aligned to 8. At most
// one of the three is set. With none it is null.
typedef struct anymetal_struct_member {
  uint64_t offset;
  const anymetal_buffer* buffer;
  const anymetal_texture* texture;
  const anymetal_sampler* sampler;
} anymetal_struct_member;

// A later version may add other kinds.
typedef enum anymetal_warning_kind {
  ANYMETAL_COMPILE_WARNING = 0,  // from the compiler
  ANYMETAL_KERNEL_WARNING = 1,   // a kernel did something harmless but wrong while it ran
} anymetal_warning_kind;

// Something about one line of a shader. Its texts last until the handler returns.
typedef struct anymetal_warning {
  anymetal_warning_kind kind;
  const char* text;  // as a compiler prints it
  const char* file;
  unsigned line;  // from 1; 0 if it has no place in the source
  unsigned column;
} anymetal_warning;

typedef void (*anymetal_warning_handler)(const anymetal_warning* warning, void* context);

// What one thread did, and where in the source.
typedef struct anymetal_access {
  const char* operation;  // such as "read", "write" or "atomic update"
  const char* file;
  unsigned line;  // from 1; 0 if the library has no source
  unsigned column;
  const char* source_line;
  uint32_t thread[3];  // its position in the grid
  uint32_t threadgroup[3];
} anymetal_access;

// One bug that the sanitizer found, as Finding in <anymetal/sanitizer.h>.
typedef struct anymetal_finding {
  const char* kind;
  anymetal_access access;
  int has_other;
  anymetal_access other;
  const char* variable;  // empty if it has no name
  int64_t offset;
  uint64_t count;
  const char* message;
  const char* advice;
} anymetal_finding;

// Why this thread's last failed call failed. The text lasts until its next failure.
ANYMETAL_EXPORT const char* anymetal_last_error(void);

// The sanitizer's findings, if they made that call fail with ANYMETAL_KERNEL_ERROR. Their texts
// last as long. Past the last one it returns ANYMETAL_ARGUMENT_ERROR, which replaces neither.
ANYMETAL_EXPORT size_t anymetal_last_finding_count(void);
ANYMETAL_EXPORT anymetal_status anymetal_last_finding(size_t position, anymetal_finding* finding);

// Sets the handler for the whole process. It runs on the thread whose call gave the warning. Null
// stands for the default, which writes each warning to standard error once.
ANYMETAL_EXPORT anymetal_status anymetal_set_warning_handler(anymetal_warning_handler handler,
                                                             void* context);

// The devices that can run kernels here, the default one first. A name lasts forever.
ANYMETAL_EXPORT anymetal_status anymetal_device_count(size_t* count);
ANYMETAL_EXPORT anymetal_status anymetal_device_name(size_t position, const char** name);

// Waits for every command block that has ended, and reports a kernel that failed.
ANYMETAL_EXPORT anymetal_status anymetal_synchronize(void);

// Options. Null stands for the defaults. Of a precompiled library, only the device and the
// sanitizer count.
ANYMETAL_EXPORT anymetal_status anymetal_options_create(anymetal_options** options);
ANYMETAL_EXPORT anymetal_status anymetal_options_set_device(anymetal_options* options,
                                                            const char* device);
// A null value defines the macro as 1.
ANYMETAL_EXPORT anymetal_status anymetal_options_define(anymetal_options* options, const char* name,
                                                        const char* value);
ANYMETAL_EXPORT anymetal_status anymetal_options_add_include_dir(anymetal_options* options,
                                                                 const char* path);
ANYMETAL_EXPORT anymetal_status anymetal_options_set_fast_math(anymetal_options* options, int on);
// Runs the library's kernels on the CPU, and checks them for races and other silent bugs.
ANYMETAL_EXPORT anymetal_status anymetal_options_set_sanitize(anymetal_options* options, int on);
// 320 is Metal 3.2, the default, and 410 is Metal 4.1. One that Metal lacks is an argument error.
ANYMETAL_EXPORT anymetal_status anymetal_options_set_language_version(anymetal_options* options,
                                                                      unsigned version);
ANYMETAL_EXPORT void anymetal_options_release(anymetal_options* options);

// Libraries, from Metal source or precompiled.
ANYMETAL_EXPORT anymetal_status anymetal_library_compile(const char* source,
                                                         const anymetal_options* options,
                                                         anymetal_library** library);
ANYMETAL_EXPORT anymetal_status anymetal_library_compile_file(const char* path,
                                                              const anymetal_options* options,
                                                              anymetal_library** library);
ANYMETAL_EXPORT anymetal_status anymetal_library_load_file(const char* path,
                                                           const anymetal_options* options,
                                                           anymetal_library** library);
// Copies the bytes.
ANYMETAL_EXPORT anymetal_status anymetal_library_load_bytes(const void* data, size_t size,
                                                            const anymetal_options* options,
                                                            anymetal_library** library);
// For bytes that never change or go away, such as an embedded library's.
ANYMETAL_EXPORT anymetal_status anymetal_library_load_static_bytes(const void* data, size_t size,
                                                                   const anymetal_options* options,
                                                                   anymetal_library** library);
ANYMETAL_EXPORT anymetal_status anymetal_library_function_count(const anymetal_library* library,
                                                                size_t* count);
// The name lasts as long as the library's handle.
ANYMETAL_EXPORT anymetal_status anymetal_library_function_name(const anymetal_library* library,
                                                               size_t position, const char** name);
// `constants` may be null.
ANYMETAL_EXPORT anymetal_status anymetal_library_get_function(const anymetal_library* library,
                                                              const char* name,
                                                              const anymetal_constants* constants,
                                                              anymetal_function** function);
ANYMETAL_EXPORT void anymetal_library_release(anymetal_library* library);

// Values of function constants, each by its name or, if that is null, by its index. A number
// becomes the declared type, with a range check; a bool is the integer 0 or 1. A vector is given as
// its bytes.
ANYMETAL_EXPORT anymetal_status anymetal_constants_create(anymetal_constants** constants);
ANYMETAL_EXPORT anymetal_status anymetal_constants_set_int(anymetal_constants* constants,
                                                           const char* name, unsigned index,
                                                           int64_t value);
ANYMETAL_EXPORT anymetal_status anymetal_constants_set_float(anymetal_constants* constants,
                                                             const char* name, unsigned index,
                                                             float value);
ANYMETAL_EXPORT anymetal_status anymetal_constants_set_bytes(anymetal_constants* constants,
                                                             const char* name, unsigned index,
                                                             const void* data, size_t size);
ANYMETAL_EXPORT void anymetal_constants_release(anymetal_constants* constants);

// Buffers. New memory is filled with zeros, and lives on while work uses it. Wrapped memory must
// outlive the work, and if it is const it is refused for a parameter that the kernel writes.
ANYMETAL_EXPORT anymetal_status anymetal_buffer_allocate(size_t size, anymetal_buffer** buffer);
ANYMETAL_EXPORT anymetal_status anymetal_buffer_wrap(void* data, size_t size,
                                                     anymetal_buffer** buffer);
ANYMETAL_EXPORT anymetal_status anymetal_buffer_wrap_const(const void* data, size_t size,
                                                           anymetal_buffer** buffer);
// Memory of an NVIDIA GPU, as wrapCudaPointer() in <anymetal/cuda.h>.
ANYMETAL_EXPORT anymetal_status anymetal_buffer_wrap_cuda(void* data, size_t size,
                                                          anymetal_buffer** buffer);
ANYMETAL_EXPORT void* anymetal_buffer_data(const anymetal_buffer* buffer);
ANYMETAL_EXPORT size_t anymetal_buffer_size(const anymetal_buffer* buffer);
ANYMETAL_EXPORT void anymetal_buffer_release(anymetal_buffer* buffer);

// Textures: new memory that is filled with zeros, or a buffer's from an offset in bytes on.
ANYMETAL_EXPORT anymetal_status anymetal_texture_allocate(
    const anymetal_texture_descriptor* descriptor, anymetal_texture** texture);
ANYMETAL_EXPORT anymetal_status anymetal_texture_wrap(const anymetal_buffer* buffer,
                                                      const anymetal_texture_descriptor* descriptor,
                                                      uint64_t offset, anymetal_texture** texture);
ANYMETAL_EXPORT anymetal_status anymetal_texture_get_level(const anymetal_texture* texture,
                                                           unsigned number,
                                                           anymetal_texture_level* level);
ANYMETAL_EXPORT void anymetal_texture_release(anymetal_texture* texture);

// Functions. Each keeps its library alive.
ANYMETAL_EXPORT const char* anymetal_function_name(const anymetal_function* function);
ANYMETAL_EXPORT anymetal_status anymetal_function_parameter_count(const anymetal_function* function,
                                                                  size_t* count);
ANYMETAL_EXPORT anymetal_status anymetal_function_parameter(const anymetal_function* function,
                                                            size_t position,
                                                            anymetal_parameter* parameter);
ANYMETAL_EXPORT anymetal_status
anymetal_function_max_threads_per_threadgroup(const anymetal_function* function, uint64_t* threads);
ANYMETAL_EXPORT anymetal_status
anymetal_function_thread_execution_width(const anymetal_function* function, uint64_t* threads);
ANYMETAL_EXPORT anymetal_status anymetal_function_static_threadgroup_memory_length(
    const anymetal_function* function, uint64_t* size);
// Lowers the kernel now instead of at its first dispatch. Null means its default device.
ANYMETAL_EXPORT anymetal_status anymetal_function_compile(const anymetal_function* function,
                                                          const char* device);
ANYMETAL_EXPORT void anymetal_function_release(anymetal_function* function);

// A command block belongs to its thread. It may hold dispatches of several functions, which run in
// order, and a nested block joins the outer one. Each that has begun must be ended.
ANYMETAL_EXPORT anymetal_status anymetal_begin_command_block(void);
// The same, and the block's CUDA work goes on this CUstream or cudaStream_t.
ANYMETAL_EXPORT anymetal_status anymetal_begin_command_block_on_cuda_stream(void* stream);
ANYMETAL_EXPORT anymetal_status anymetal_end_command_block(void);

// The rest needs an open command block. What is bound stays bound until the outermost one ends.

// A null buffer binds nothing: the kernel sees a null pointer. The offset is in bytes.
ANYMETAL_EXPORT anymetal_status anymetal_function_set_buffer(anymetal_function* function,
                                                             unsigned index,
                                                             const anymetal_buffer* buffer,
                                                             uint64_t offset);
// Binds a table of the buffers' addresses, for a parameter that is made of pointers.
ANYMETAL_EXPORT anymetal_status anymetal_function_set_buffer_table(anymetal_function* function,
                                                                   unsigned index,
                                                                   anymetal_buffer* const* buffers,
                                                                   size_t count);
// Binds a copy of the bytes.
ANYMETAL_EXPORT anymetal_status anymetal_function_set_bytes(anymetal_function* function,
                                                            unsigned index, const void* data,
                                                            size_t size);
// The same for a struct that has pointers, textures or samplers, which replace their bytes.
ANYMETAL_EXPORT anymetal_status anymetal_function_set_struct(anymetal_function* function,
                                                             unsigned index, const void* data,
                                                             size_t size,
                                                             const anymetal_struct_member* members,
                                                             size_t count);
// These bind [[texture(index)]] and [[sampler(index)]]. An array takes an index for each element.
// The texture may be null.
ANYMETAL_EXPORT anymetal_status anymetal_function_set_texture(anymetal_function* function,
                                                              unsigned index,
                                                              const anymetal_texture* texture);
ANYMETAL_EXPORT anymetal_status anymetal_function_set_sampler(anymetal_function* function,
                                                              unsigned index,
                                                              const anymetal_sampler* sampler);
// Sizes the parameter marked [[threadgroup(index)]].
ANYMETAL_EXPORT anymetal_status anymetal_function_set_threadgroup_memory(
    anymetal_function* function, unsigned index, uint64_t size);
// Binds a c10::metal::ErrorMessages. anymetal_synchronize() reports what a kernel writes there.
ANYMETAL_EXPORT anymetal_status
anymetal_function_set_error_buffer_index(anymetal_function* function, unsigned index);
// Runs exactly `threads` threads. A null `group_size` means the default.
ANYMETAL_EXPORT anymetal_status anymetal_function_dispatch(anymetal_function* function,
                                                           anymetal_size threads,
                                                           const anymetal_size* group_size);
// Runs `groups` whole threadgroups.
ANYMETAL_EXPORT anymetal_status anymetal_function_dispatch_threadgroups(anymetal_function* function,
                                                                        anymetal_size groups,
                                                                        anymetal_size group_size);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size)

#endif
