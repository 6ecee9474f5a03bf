# Builds Metal's host API for Linux: libanymetal_objc.so and libanymetal_metal.so.
#
# GCC cannot compile this Objective-C, so the clang in the ziglang wheel does, against the C++ library
# of the project's own compiler, which then links the objects.

set(ANYMETAL_SDK_DIR "${anymetal_SOURCE_DIR}/csrc/sdk")

function(_anymetal_ask_compiler result question)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" ${question}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

# Sets the global properties ANYMETAL_SDK_CLANG and ANYMETAL_SDK_FLAGS.
function(_anymetal_find_clang)
  set(zig "$ENV{ANYMETAL_ZIG}")
  if(NOT zig)
    _anymetal_find_python()
    execute_process(COMMAND "${ANYMETAL_COMPILER_PYTHON}" -c
      "import importlib.util as u; print(u.find_spec('ziglang').submodule_search_locations[0] + '/zig')"
      OUTPUT_VARIABLE zig OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  if(NOT EXISTS "${zig}")
    message(FATAL_ERROR "the SDK needs clang from the ziglang package: install that, "
      "set ANYMETAL_ZIG to a zig binary, or configure with -DANYMETAL_SDK=OFF")
  endif()
  file(REAL_PATH "${zig}" zig)
  cmake_path(GET zig PARENT_PATH zig_dir)

  set(flags_file "${ANYMETAL_SDK_DIR}/include/flags.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${flags_file}")
  file(STRINGS "${flags_file}" flags REGEX "^-")
  _anymetal_ask_compiler(triple -dumpmachine)
  list(APPEND flags "--target=${triple}" -resource-dir "${zig_dir}/lib")
  _anymetal_ask_compiler(start_file -print-file-name=crtbegin.o)
  if(IS_ABSOLUTE "${start_file}")
    cmake_path(GET start_file PARENT_PATH gcc_dir)
    list(APPEND flags "--gcc-install-dir=${gcc_dir}")
  endif()
  _anymetal_ask_compiler(sysroot -print-sysroot)
  if(sysroot)
    list(APPEND flags "--sysroot=${sysroot}")
  endif()
  list(APPEND flags -std=c++17 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-plt
    -Wall -Wextra -Wshadow -Wundeclared-selector -Wno-unused-parameter
    "-DANYMETAL_VERSION=\"${anymetal_VERSION}\"" -isystem "${ANYMETAL_SDK_DIR}/include"
    "-I${anymetal_SOURCE_DIR}/csrc" "-I${anymetal_SOURCE_DIR}/csrc/include")
  if(ANYMETAL_WERROR)
    list(APPEND flags -Werror)
  endif()
  set_property(GLOBAL PROPERTY ANYMETAL_SDK_CLANG "${zig}" clang)
  set_property(GLOBAL PROPERTY ANYMETAL_SDK_FLAGS ${flags})

  # For clang-tidy: `clang-tidy -p <build>/sdk FILE`. Its own resource folder serves it.
  list(REMOVE_ITEM flags -resource-dir "${zig_dir}/lib")
  list(JOIN flags "\n" lines)
  file(WRITE "${anymetal_BINARY_DIR}/sdk/compile_flags.txt" "${lines}\n")
endfunction()

# Compiles the files with clang, and adds the objects to the target. Objective-C++ has ARC, except in
# the runtime. ANYMETAL_SDK_OPTIONS holds more flags, such as a sanitizer's.
function(anymetal_sdk_sources target)
  get_property(clang GLOBAL PROPERTY ANYMETAL_SDK_CLANG)
  get_property(flags GLOBAL PROPERTY ANYMETAL_SDK_FLAGS)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    file(RELATIVE_PATH name "${anymetal_SOURCE_DIR}" "${source}")
    string(REPLACE "../" "" name "${name}")
    set(object "${CMAKE_CURRENT_BINARY_DIR}/sdk/${target}/${name}.o")
    cmake_path(GET object PARENT_PATH folder)
    file(MAKE_DIRECTORY "${folder}")
    set(arc "")
    if(name MATCHES "\\.mm$" AND NOT name MATCHES "^csrc/sdk/objc/")
      set(arc -fobjc-arc)
    endif()
    add_custom_command(OUTPUT "${object}"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${clang} ${flags} ${arc}
        "$<IF:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>,-O2;-DNDEBUG,-O0>"
        "$<$<CONFIG:Debug,RelWithDebInfo>:-g>" ${ANYMETAL_SDK_OPTIONS}
        -MD -MF "${object}.d" -c "${source}" -o "${object}"
      DEPENDS "${source}" DEPFILE "${object}.d" COMMENT "Building ${name}"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE "${object}")
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# A library of all that is in those folders of csrc/sdk, and in the folders under them.
function(_anymetal_sdk_library target)
  set(sources "")
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS
      "${ANYMETAL_SDK_DIR}/${folder}/*.mm" "${ANYMETAL_SDK_DIR}/${folder}/*.cpp")
    list(APPEND sources ${found})
  endforeach()
  # Its files all read the core's headers, which would take most of the time if each did so again.
  if(target STREQUAL "anymetal_metal")
    list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
    list(JOIN sources "" text)
    set(sources "${anymetal_BINARY_DIR}/sdk/metal.mm")
    file(CONFIGURE OUTPUT "${sources}" CONTENT "${text}" @ONLY)
  endif()
  add_library(${target} SHARED)
  anymetal_sdk_sources(${target} ${sources})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${ANYMETAL_ORIGIN}")
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endfunction()

_anymetal_find_clang()
_anymetal_sdk_library(anymetal_objc objc dispatch foundation)
anymetal_sdk_sources(anymetal_objc "${anymetal_SOURCE_DIR}/csrc/core/support/cgroup.cpp")
_anymetal_sdk_library(anymetal_metal metal display)
anymetal_sdk_sources(anymetal_metal "${anymetal_SOURCE_DIR}/csrc/core/support/cgroup.cpp")
target_link_libraries(anymetal_metal PUBLIC anymetal_objc PRIVATE anymetal)
install(DIRECTORY "${ANYMETAL_SDK_DIR}/include/" DESTINATION include/sdk)
