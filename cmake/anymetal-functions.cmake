# anymetal_add_metallib() and anymetal_embed_metallib(). docs/reference/cpp.md describes them.
#
# Whoever includes this file also sets the global property ANYMETAL_PACKAGE_DIR to the folder that
# holds compiler/, and ANYMETAL_PYTHON_HINTS to interpreters that can probably run it.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "anymetal needs CMake 3.20 or later, got ${CMAKE_VERSION}")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...4.0)

function(_anymetal_check_deployment_target)
  if(APPLE AND CMAKE_OSX_DEPLOYMENT_TARGET AND CMAKE_OSX_DEPLOYMENT_TARGET VERSION_LESS 14)
    message(FATAL_ERROR "anymetal needs macOS 14 or later, and the deployment target is "
      "${CMAKE_OSX_DEPLOYMENT_TARGET}: set CMAKE_OSX_DEPLOYMENT_TARGET, or MACOSX_DEPLOYMENT_TARGET "
      "in the environment, to 14.0 or later")
  endif()
endfunction()

# Sets ANYMETAL_COMPILER_PYTHON to a Python 3.10 or later, if possible one that has ziglang.
function(_anymetal_find_python)
  if(ANYMETAL_COMPILER_PYTHON AND EXISTS "${ANYMETAL_COMPILER_PYTHON}")
    return()
  endif()
  get_property(package GLOBAL PROPERTY ANYMETAL_PACKAGE_DIR)
  get_property(candidates GLOBAL PROPERTY ANYMETAL_PYTHON_HINTS)
  list(APPEND candidates "${Python_EXECUTABLE}" "${Python3_EXECUTABLE}" "${PYTHON_EXECUTABLE}")
  string(REPLACE ":" ";" folders "$ENV{PATH}")
  list(TRANSFORM folders APPEND /python3)
  set(question [[
import importlib.util, os, sys
sys.path.append(os.path.dirname(sys.argv[1]))
print("old" if sys.version_info < (3, 10) else "ready" if importlib.util.find_spec("ziglang") else "bare")
]])
  set(chosen "")
  foreach(python IN LISTS candidates folders)
    if(NOT EXISTS "${python}")
      continue()
    endif()
    execute_process(COMMAND "${python}" -c "${question}" "${package}"
      OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(answer STREQUAL "ready" OR (answer STREQUAL "bare" AND NOT chosen))
      set(chosen "${python}")
    endif()
    if(answer STREQUAL "ready" OR (chosen AND (APPLE OR DEFINED ENV{ANYMETAL_ZIG})))
      break()
    endif()
  endforeach()
  if(NOT chosen)
    message(FATAL_ERROR
      "anymetal's compiler needs Python 3.10 or later: set ANYMETAL_COMPILER_PYTHON to one")
  endif()
  set(ANYMETAL_COMPILER_PYTHON "${chosen}" CACHE FILEPATH "Runs anymetal's compiler" FORCE)
endfunction()

function(anymetal_add_metallib name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FATAL_READS" "LANGUAGE_VERSION"
    "SOURCES;INCLUDE_DIRS;DEFINES;TARGETS;FAST_MATH")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES
      OR "LANGUAGE_VERSION" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "usage: anymetal_add_metallib(<name> SOURCES <file>... [INCLUDE_DIRS <dir>...] "
      "[DEFINES <name>[=<value>]...] [TARGETS <target>...] [FAST_MATH] [FATAL_READS] "
      "[LANGUAGE_VERSION <version>])")
  endif()
  list(LENGTH arg_FAST_MATH count)
  if(count GREATER 1 OR arg_FAST_MATH MATCHES "[./]")
    message(FATAL_ERROR "FAST_MATH stands alone or takes ON or OFF, got '${arg_FAST_MATH}'")
  endif()
  _anymetal_check_deployment_target()
  _anymetal_find_python()
  get_property(package GLOBAL PROPERTY ANYMETAL_PACKAGE_DIR)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.metallib")
  set(private "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.metallib")

  # The arguments go through a file, one a line, so that no shell or build tool reads them.
  set(lines "--output=${output}\n--depfile=${private}.d\n")
  foreach(text IN LISTS name arg_SOURCES arg_INCLUDE_DIRS arg_DEFINES arg_TARGETS
      arg_LANGUAGE_VERSION)
    if(text MATCHES "[\r\n]")
      message(FATAL_ERROR "a name, path or definition is one line, got '${text}'")
    endif()
  endforeach()
  foreach(definition IN LISTS arg_DEFINES)
    string(REGEX REPLACE "^-D" "" definition "${definition}")
    string(APPEND lines "--define=${definition}\n")
  endforeach()
  foreach(folder IN LISTS arg_INCLUDE_DIRS)
    if(folder MATCHES "^\\$<")
      string(APPEND lines "--include-dir=$<JOIN:${folder},\n--include-dir=>\n")
    else()
      cmake_path(ABSOLUTE_PATH folder NORMALIZE)
      string(APPEND lines "--include-dir=${folder}\n")
    endif()
  endforeach()
  if(arg_FAST_MATH OR "FAST_MATH" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    string(APPEND lines "--fast-math\n")
  endif()
  if(arg_FATAL_READS)
    string(APPEND lines "--fatal-reads\n")
  endif()
  if(DEFINED arg_LANGUAGE_VERSION)
    string(APPEND lines "--language-version=${arg_LANGUAGE_VERSION}\n")
  endif()
  if(APPLE)
    set(arg_TARGETS metal)
    if(CMAKE_OSX_DEPLOYMENT_TARGET)
      string(APPEND lines "--macos-version-min=${CMAKE_OSX_DEPLOYMENT_TARGET}\n")
    endif()
  elseif(CMAKE_CROSSCOMPILING)
    if(NOT arg_TARGETS)
      set(arg_TARGETS cpu)
    endif()
    # To the compiler, cpu is the architecture of the machine that builds.
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
      list(TRANSFORM arg_TARGETS REPLACE "^cpu$" aarch64)
    elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
      list(TRANSFORM arg_TARGETS REPLACE "^cpu$" x86-64,x86-64-v3,x86-64-v4)
    endif()
  endif()
  foreach(target IN LISTS arg_TARGETS)
    string(APPEND lines "--target=${target}\n")
  endforeach()
  set(sources "")
  foreach(source IN LISTS arg_SOURCES)
    get_source_file_property(generated "${CMAKE_CURRENT_BINARY_DIR}/${source}" GENERATED)
    if(generated AND NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
      set(source "${CMAKE_CURRENT_BINARY_DIR}/${source}")
    endif()
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    list(APPEND sources "${source}")
    string(APPEND lines "${source}\n")
  endforeach()
  file(GENERATE OUTPUT "${private}.arguments" CONTENT "${lines}")

  # The zig that was named while configuring serves later builds too.
  if(DEFINED ENV{ANYMETAL_ZIG})
    set(ANYMETAL_ZIG "$ENV{ANYMETAL_ZIG}" CACHE FILEPATH "Holds clang and lld" FORCE)
  endif()
  set(launcher "")
  if(ANYMETAL_ZIG)
    set(launcher "${CMAKE_COMMAND}" -E env "ANYMETAL_ZIG=${ANYMETAL_ZIG}")
  endif()

  # Only a library for Metal needs this program, so no other waits for the core to be built.
  set(inliner "")
  if(arg_TARGETS MATCHES "metal|\\$<")
    set(inliner "$<TARGET_FILE:anymetal::inline>")
  endif()

  add_custom_command(OUTPUT "${output}"
    COMMAND ${launcher} "${ANYMETAL_COMPILER_PYTHON}" "${package}/compiler/precompile/__main__.py"
      "${private}.arguments" ${inliner}
    DEPENDS ${sources} "${private}.arguments"
    DEPFILE "${private}.d"
    COMMENT "Compiling Metal library ${name}.metallib"
    VERBATIM
  )
  add_custom_target(${name} ALL DEPENDS "${output}")
  set_target_properties(${name} PROPERTIES ANYMETAL_METALLIB "${output}")
endfunction()

# Text as it must stand between the quotes of a string, in C and in assembly.
function(_anymetal_escape variable)
  string(REGEX REPLACE "([\\\\\"])" "\\\\\\1" text "${${variable}}")
  string(REPLACE "?" "\\077" text "${text}")
  string(REPLACE "\n" "\\012" text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

function(anymetal_embed_metallib target metallib)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "NAMESPACE" "")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT TARGET ${target})
    message(FATAL_ERROR "usage: anymetal_embed_metallib(<target> <metallib> [NAMESPACE <name>])")
  endif()
  if(TARGET "${metallib}")
    get_target_property(path ${metallib} ANYMETAL_METALLIB)
    if(NOT path)
      message(FATAL_ERROR "'${metallib}' was not made by anymetal_add_metallib()")
    endif()
    add_dependencies(${target} ${metallib})
  else()
    cmake_path(ABSOLUTE_PATH metallib NORMALIZE OUTPUT_VARIABLE path)
    get_source_file_property(generated "${path}" GENERATED)
    if(NOT generated AND NOT EXISTS "${path}")
      message(FATAL_ERROR "'${metallib}' is neither from anymetal_add_metallib() nor a file")
    endif()
  endif()

  if(DEFINED arg_NAMESPACE)
    set(namespace "${arg_NAMESPACE}")
  else()
    cmake_path(GET path STEM LAST_ONLY namespace)
    string(MAKE_C_IDENTIFIER "${namespace}" namespace)
  endif()
  if(NOT namespace MATCHES "^[A-Za-z_][A-Za-z0-9_]*(::[A-Za-z_][A-Za-z0-9_]*)*$")
    message(FATAL_ERROR "NAMESPACE expects a C++ name such as my::shaders, got '${namespace}'")
  endif()
  string(REPLACE "::" "_" prefix "${namespace}")
  get_property(earlier TARGET ${target} PROPERTY ANYMETAL_EMBEDDED)
  if(prefix IN_LIST earlier)
    message(FATAL_ERROR "${target} already has a library in the namespace '${namespace}'")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY ANYMETAL_EMBEDDED ${prefix})

  # Neither file depends on the library's bytes, so a change to a shader compiles only the second.
  get_target_property(folder ${target} BINARY_DIR)
  string(APPEND folder "/${target}.embedded")
  get_property(package GLOBAL PROPERTY ANYMETAL_PACKAGE_DIR)
  string(CONFIGURE [[
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @prefix@_metallib_data[];
extern const size_t @prefix@_metallib_data_len;
#ifdef __cplusplus
}
#endif]] data @ONLY)
  configure_file("${package}/compiler/precompile/embedded.h.in" "${folder}/${prefix}_metallib.h" @ONLY)

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CXX IN_LIST languages AND CMAKE_CXX_COMPILER_LOADED)
    set(source "${folder}/${prefix}_metallib.cpp")
  elseif(OBJCXX IN_LIST languages AND CMAKE_OBJCXX_COMPILER_LOADED)
    set(source "${folder}/${prefix}_metallib.mm")
  else()
    set(source "${folder}/${prefix}_metallib.c")
  endif()
  set(quoted_path "${path}")
  _anymetal_escape(quoted_path)
  _anymetal_escape(quoted_path)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embedded.c.in" "${source}" @ONLY)
  target_sources(${target} PRIVATE "${source}")
  # Link-time optimisation does not see symbols that assembly defines.
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES
    OBJECT_DEPENDS "${path}"
    COMPILE_OPTIONS -fno-lto
    SKIP_PRECOMPILE_HEADERS ON
    SKIP_UNITY_BUILD_INCLUSION ON
  )

  target_include_directories(${target} PRIVATE
    "${folder}" "$<TARGET_PROPERTY:anymetal::core,INTERFACE_INCLUDE_DIRECTORIES>")
  if(NOT source MATCHES "\\.c$")
    target_compile_features(${target} PRIVATE cxx_std_17)
  endif()
  if(NOT earlier)
    target_compile_definitions(${target} PRIVATE
      "EMBEDDED_METALLIB_HEADER=\"${prefix}_metallib.h\"" "EMBEDDED_METALLIB_NAMESPACE=${namespace}")
  endif()
endfunction()

cmake_policy(POP)
