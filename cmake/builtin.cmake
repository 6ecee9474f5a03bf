# Compiles metal/kernels into the Python module, as an extension's author would.

set(ANYMETAL_BUILTIN_TARGETS "" CACHE STRING
  "Targets of the built-in library; by default every level of this architecture, and cuda")

set(targets ${ANYMETAL_BUILTIN_TARGETS})
if(NOT targets AND NOT APPLE)
  set(targets cpu cuda)
endif()

set(ANYMETAL_COMPILER_PYTHON "${Python_EXECUTABLE}")
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/metal/kernels/*.metal")
anymetal_add_metallib(builtin SOURCES ${kernels} TARGETS ${targets} FATAL_READS)
anymetal_embed_metallib(_core builtin NAMESPACE anymetal::builtin)

# Whoever has an editable install may be working on the compiler, and would wait at every change.
if(NOT SKBUILD_STATE STREQUAL "editable")
  file(GLOB_RECURSE compiler CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/python/anymetal/compiler/*.py"
    "${PROJECT_SOURCE_DIR}/metal/builtins/*.h"
    "${PROJECT_SOURCE_DIR}/metal/builtins/*.cpp"
    "${PROJECT_SOURCE_DIR}/metal/stdlib/*")
  get_target_property(library builtin ANYMETAL_METALLIB)
  add_custom_command(OUTPUT "${library}" APPEND DEPENDS ${compiler})
endif()
