cmake_minimum_required(VERSION 3.20...4.0)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" version "${version_line}")
if(NOT DEFINED ENV{MACOSX_DEPLOYMENT_TARGET})
  set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS to run on")
endif()
project(anymetal VERSION ${version} LANGUAGES CXX)

if(SKBUILD AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(in_wheel ON)
endif()
option(ANYMETAL_PYTHON "Build the Python module" ${in_wheel})
option(ANYMETAL_SDK "Build Metal's host API, on Linux" ${in_wheel})
option(ANYMETAL_WERROR "Treat warnings as errors" OFF)

include(cmake/options.cmake)
include(cmake/anymetal-functions.cmake)
_anymetal_check_deployment_target()
set_property(GLOBAL PROPERTY ANYMETAL_PACKAGE_DIR "${PROJECT_SOURCE_DIR}/python/anymetal")

# Of the files that are named after a system or a processor, one each is compiled.
file(GLOB sources CONFIGURE_DEPENDS csrc/core/*/*.cpp csrc/backends/*.cpp csrc/backends/*/*.cpp
  csrc/backends/cpu/sanitizer/*.cpp csrc/backends/cpu/sanitizer/*/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(system_|processor_|backends/metal/)[^/]*$")
add_library(anymetal SHARED ${sources}
  csrc/core/support/system_${ANYMETAL_SYSTEM}.cpp
  csrc/backends/cpu/system_${ANYMETAL_SYSTEM}.cpp
  csrc/backends/cpu/processor_${ANYMETAL_PROCESSOR}.cpp
)
add_library(anymetal::core ALIAS anymetal)
anymetal_configure(anymetal)
include(cmake/metal_backend.cmake)
set_target_properties(anymetal PROPERTIES EXPORT_NAME core)
target_include_directories(anymetal PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include> $<INSTALL_INTERFACE:include>)
find_package(Threads REQUIRED)
target_link_libraries(anymetal PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(NOT APPLE)
  # The pool's threads run the core's code until the process ends.
  target_link_options(anymetal PRIVATE LINKER:-z,nodelete)
endif()

# It is installed beside the core.
add_executable(anymetal-inline csrc/tools/inline.cpp)
add_executable(anymetal::inline ALIAS anymetal-inline)
anymetal_configure(anymetal-inline)
target_link_libraries(anymetal-inline PRIVATE anymetal)
set_target_properties(anymetal-inline PROPERTIES EXPORT_NAME inline INSTALL_RPATH "${ANYMETAL_ORIGIN}")

include(cmake/install.cmake)

if(ANYMETAL_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS csrc/python/*.cpp csrc/python/arrays/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${sources})
  anymetal_configure(_core)
  target_link_libraries(_core PRIVATE anymetal)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "${ANYMETAL_ORIGIN}/lib")
  install(TARGETS _core LIBRARY DESTINATION .)
  include(cmake/builtin.cmake)
endif()

if(ANYMETAL_SDK AND NOT APPLE)
  include(cmake/sdk.cmake)
endif()
