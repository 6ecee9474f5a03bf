// Uses all of <anymetal/c_api.h>. Its arguments are kernels.metal, and that file precompiled.
#include <anymetal/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                     \
  if (!(condition)) {                                                          \
    printf("line %d: %s (%s)\n", __LINE__, #condition, anymetal_last_error()); \
    exit(1);                                                                   \
  }
#define OK(call) REQUIRE((call) == ANYMETAL_OK)
#define FAILS(call, status, text) REQUIRE((call) == (status) && strstr(anymetal_last_error(), text))

static const anymetal_size kFour = {4, 1, 1};

static void useLibrary(anymetal_library* library) {
  size_t count;
  const char* name;
  OK(anymetal_library_function_count(library, &count));
  OK(anymetal_library_function_name(library, 0, &name));
  REQUIRE(count == 1 && strcmp(name, "blend") == 0);
  FAILS(anymetal_library_function_name(library, 1, &name), ANYMETAL_ARGUMENT_ERROR, "below 1");

  anymetal_constants* constants;
  anymetal_function* blend;
  const int16_t pair[2] = {100, 200};
  OK(anymetal_constants_create(&constants));
  OK(anymetal_constants_set_int(constants, "on", 0, 1));
  OK(anymetal_constants_set_float(constants, NULL, 1, 0.5F));
  OK(anymetal_constants_set_bytes(constants, "pair", 0, pair, sizeof pair));
  FAILS(anymetal_library_get_function(library, "blond", NULL, &blend), ANYMETAL_ARGUMENT_ERROR,
        "'blend'");
  REQUIRE(blend == NULL);
  FAILS(anymetal_library_get_function(library, "place", NULL, &blend), ANYMETAL_ARGUMENT_ERROR,
        "a vertex function");
  OK(anymetal_library_get_function(library, "blend", constants, &blend));
  anymetal_constants_release(constants);
  anymetal_library_release(library);

  anymetal_parameter parameter;
  uint64_t number;
  OK(anymetal_function_compile(blend, NULL));
  OK(anymetal_function_parameter_count(blend, &count));
  OK(anymetal_function_parameter(blend, 2, &parameter));
  REQUIRE(count == 5 && parameter.index == 2 && parameter.size == 4);
  REQUIRE(!strcmp(parameter.name, "k") && !strcmp(parameter.address_space, "constant"));
  REQUIRE(strcmp(anymetal_function_name(blend), "blend") == 0);
  OK(anymetal_function_max_threads_per_threadgroup(blend, &number));
  REQUIRE(number == 1024);
  OK(anymetal_function_thread_execution_width(blend, &number));
  REQUIRE(number == 32);
  OK(anymetal_function_static_threadgroup_memory_length(blend, &number));
  REQUIRE(number == 0);

  const float x[4] = {2, 4, 6, 8};
  const int k = 1000;
  anymetal_buffer* in;
  anymetal_buffer* out;
  OK(anymetal_buffer_wrap_const(x, sizeof x, &in));
  OK(anymetal_buffer_allocate(5 * sizeof(float), &out));
  REQUIRE(anymetal_buffer_size(out) == 20);
  FAILS(anymetal_function_set_buffer(blend, 0, out, 0), ANYMETAL_ERROR, "command block");
  OK(anymetal_begin_command_block());
  FAILS(anymetal_function_dispatch(blend, kFour, NULL), ANYMETAL_TYPE_ERROR, "'out'");
  FAILS(anymetal_function_set_bytes(blend, 2, &k, 2), ANYMETAL_ARGUMENT_ERROR, "4 bytes");
  OK(anymetal_function_set_buffer(blend, 0, in, 0));
  OK(anymetal_function_set_buffer(blend, 1, in, 0));
  OK(anymetal_function_set_bytes(blend, 2, &k, sizeof k));
  OK(anymetal_function_set_buffer(blend, 3, NULL, 0));
  OK(anymetal_function_set_buffer_table(blend, 3, (anymetal_buffer*[]){NULL, in}, 2));
  OK(anymetal_function_set_threadgroup_memory(blend, 0, 16));
  FAILS(anymetal_function_dispatch(blend, kFour, NULL), ANYMETAL_ARGUMENT_ERROR, "read-only");
  OK(anymetal_function_set_buffer(blend, 0, out, sizeof(float)));
  OK(anymetal_function_dispatch(blend, kFour, &kFour));
  OK(anymetal_function_dispatch_threadgroups(blend, (anymetal_size){1, 1, 1}, kFour));
  OK(anymetal_end_command_block());
  FAILS(anymetal_end_command_block(), ANYMETAL_ERROR, "command block");
  OK(anymetal_synchronize());
  const float expected[5] = {0, 2 * 1204, 2 * 1203, 2 * 1202, 2 * 1201};
  REQUIRE(memcmp(anymetal_buffer_data(out), expected, sizeof expected) == 0);
  anymetal_function_release(blend);
  anymetal_buffer_release(in);
  anymetal_buffer_release(out);
}

static void remember(const anymetal_warning* warning, void* context) {
  REQUIRE(warning->kind == ANYMETAL_COMPILE_WARNING && strcmp(warning->file, "<source>") == 0);
  REQUIRE(strstr(warning->text, "warning: look") && warning->column == 2);
  *(unsigned*)context += warning->line;
}

static void hearWarnings(void) {
  unsigned lines = 0;
  anymetal_library* library;
  OK(anymetal_set_warning_handler(remember, &lines));
  OK(anymetal_library_compile("\n#warning look\n#warning look again", NULL, &library));
  OK(anymetal_set_warning_handler(NULL, NULL));
  REQUIRE(lines == 2 + 3);
  anymetal_library_release(library);
}

static void findARace(void) {
  anymetal_options* options;
  anymetal_library* library;
  anymetal_function* function;
  anymetal_buffer* out;
  OK(anymetal_options_create(&options));
  OK(anymetal_options_set_sanitize(options, 1));
  OK(anymetal_library_compile(
      "kernel void k(device int* out, uint i [[thread_position_in_grid]]) {\n*out = i; }", options,
      &library));
  OK(anymetal_library_get_function(library, "k", NULL, &function));
  OK(anymetal_buffer_allocate(4, &out));
  OK(anymetal_begin_command_block());
  OK(anymetal_function_set_buffer(function, 0, out, 0));
  const anymetal_size one = {1, 1, 1};
  FAILS(anymetal_function_dispatch(function, kFour, &one), ANYMETAL_KERNEL_ERROR, "race: ");
  OK(anymetal_end_command_block());

  anymetal_finding finding;
  REQUIRE(anymetal_last_finding(1, &finding) == ANYMETAL_ARGUMENT_ERROR);
  OK(anymetal_last_finding(anymetal_last_finding_count() - 1, &finding));
  REQUIRE(!strcmp(finding.kind, "race") && !strcmp(finding.variable, "out"));
  REQUIRE(finding.access.line == 2 && !strcmp(finding.access.source_line, "*out = i; }"));
  REQUIRE(finding.has_other && finding.other.thread[0] != finding.access.thread[0]);
  FAILS(anymetal_options_set_sanitize(NULL, 1), ANYMETAL_ARGUMENT_ERROR, "null");
  REQUIRE(anymetal_last_finding_count() == 0);
  anymetal_buffer_release(out);
  anymetal_function_release(function);
  anymetal_library_release(library);
  anymetal_options_release(options);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  size_t count;
  const char* device;
  OK(anymetal_device_count(&count));
  OK(anymetal_device_name(0, &device));

  anymetal_options* options;
  anymetal_library* library;
  OK(anymetal_options_create(&options));
  OK(anymetal_options_set_device(options, device));
  OK(anymetal_options_define(options, "GIVEN", NULL));
  OK(anymetal_options_add_include_dir(options, "."));
  OK(anymetal_options_set_fast_math(options, 1));
  OK(anymetal_options_set_language_version(options, 310));
  FAILS(anymetal_options_set_language_version(options, 31), ANYMETAL_ARGUMENT_ERROR, "410");
  OK(anymetal_library_compile("static_assert(GIVEN == 1 && __METAL_VERSION__ == 310, \"\");",
                              options, &library));
  anymetal_library_release(library);
  OK(anymetal_library_compile_file(argv[1], options, &library));
  useLibrary(library);
  OK(anymetal_library_load_file(argv[2], options, &library));
  useLibrary(library);
  anymetal_options_release(options);
  hearWarnings();
  findARace();

  FAILS(anymetal_library_compile("\nwhat;", NULL, &library), ANYMETAL_COMPILE_ERROR, ":2:1: error");
  REQUIRE(library == NULL);
  FAILS(anymetal_library_load_file("absent", NULL, &library), ANYMETAL_ERROR, "No such file");
  FAILS(anymetal_library_load_bytes("junk", 4, NULL, &library), ANYMETAL_ERROR, "not a metallib");
  FAILS(anymetal_library_load_bytes(NULL, 4, NULL, &library), ANYMETAL_ARGUMENT_ERROR, "null");
  FAILS(anymetal_library_compile(NULL, NULL, &library), ANYMETAL_ARGUMENT_ERROR, "null");
  FAILS(anymetal_library_compile("", NULL, NULL), ANYMETAL_ARGUMENT_ERROR, "null");
  FAILS(anymetal_function_dispatch(NULL, kFour, NULL), ANYMETAL_ARGUMENT_ERROR, "null");
  anymetal_buffer* buffer;
  REQUIRE(anymetal_buffer_allocate(SIZE_MAX / 2, &buffer) != ANYMETAL_OK && buffer == NULL);
  anymetal_library_release(NULL);
  return 0;
}
