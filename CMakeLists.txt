cmake_minimum_required(VERSION 3.20)
project(kraken LANGUAGES C ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(FATAL_ERROR "Kraken runs on x86-64 Linux only.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wno-unused-parameter)
include_directories(executor)
include(CheckIPOSupported)
check_ipo_supported(RESULT HAS_LTO LANGUAGES C)
set(NATIVE kraken_server/_native)

file(GLOB HOST_SOURCES CONFIGURE_DEPENDS executor/host/*.c executor/sandbox/*.c)
add_executable(kraken-host ${HOST_SOURCES})

# The library that targets load. -fno-builtin keeps the compiler from turning the engine's own
# loops into calls of libc.
file(GLOB ENGINE_SOURCES CONFIGURE_DEPENDS executor/engine/*.[cS] executor/forkserver/*.[cS]
     executor/libfuzzer/*.c executor/preload/*.c executor/rewind/*.c)
add_library(engine OBJECT ${ENGINE_SOURCES})
set(ENGINE_OPTIONS -fvisibility=hidden -fno-builtin -fno-stack-protector)
target_compile_options(engine PRIVATE ${ENGINE_OPTIONS})
add_library(kraken-engine MODULE)
# The engine for servers also replaces the C library's functions for sockets.
file(GLOB SOCKET_SOURCES CONFIGURE_DEPENDS executor/sockets/*.c)
add_library(kraken-socket-engine MODULE ${SOCKET_SOURCES})
# The engine for Python also has the functions that instrumented Python code calls.
file(GLOB PYTHON_SOURCES CONFIGURE_DEPENDS executor/python/*.c)
add_library(kraken-python-engine MODULE ${PYTHON_SOURCES})
file(GLOB AFL_SOURCES CONFIGURE_DEPENDS executor/afl/*.c)
add_executable(kraken-afl ${AFL_SOURCES})
set(ENGINES kraken-engine kraken-socket-engine kraken-python-engine)
set_property(TARGET engine ${ENGINES} kraken-afl PROPERTY INTERPROCEDURAL_OPTIMIZATION ${HAS_LTO})
foreach(user ${ENGINES} kraken-afl)
  target_link_libraries(${user} PRIVATE engine pthread ${CMAKE_DL_LIBS})
endforeach()
foreach(library ${ENGINES})
  target_compile_options(${library} PRIVATE ${ENGINE_OPTIONS})
  target_link_options(${library} PRIVATE -static-libgcc -Wl,--exclude-libs,ALL -Wl,-z,now
                      -Wl,--no-undefined)
endforeach()

file(GLOB PIN_SOURCES CONFIGURE_DEPENDS executor/pin/*.c)
add_library(kraken-pin MODULE ${PIN_SOURCES})
target_compile_options(kraken-pin PRIVATE -fvisibility=hidden)
target_link_libraries(kraken-pin PRIVATE ${CMAKE_DL_LIBS})

# Each fork of a target copies the mappings of these two libraries, and each exit runs their start
# files' destructors. Linked in this way, they have half as many mappings, and no such destructors.
foreach(library ${ENGINES} kraken-pin)
  target_link_options(${library} PRIVATE -nostartfiles -Wl,-z,noseparate-code -Wl,-z,norelro)
endforeach()

# What the compilers link into targets. The first two must stay objects: from an archive, a
# sanitizer's weak callbacks would win over ours, and coverage would silently disappear.
foreach(part core shim)
  add_library(${part} OBJECT executor/runtime/${part}.c)
  install(FILES $<TARGET_OBJECTS:${part}> DESTINATION ${NATIVE} RENAME ${part}.o)
endforeach()
file(GLOB OPTIONAL_SOURCES CONFIGURE_DEPENDS executor/runtime/optional/*.c)
add_library(kraken-driver STATIC ${OPTIONAL_SOURCES})

install(TARGETS kraken-host kraken-afl ${ENGINES} kraken-pin kraken-driver DESTINATION ${NATIVE})
install(DIRECTORY llvm_pass DESTINATION ${NATIVE})
# The installer replaces the first line of this script with the path of its Python.
install(PROGRAMS scripts/kraken-c++ DESTINATION ${SKBUILD_SCRIPTS_DIR})

# The dashboard is bundled from a copy, so that a build leaves the source as it was.
find_program(NPM npm)
if(NOT NPM)
  message(FATAL_ERROR "Building Kraken needs Node.js 18 or later, with npm, for its dashboard. "
                      "On Debian: apt-get install nodejs npm")
endif()
set(WEB ${CMAKE_BINARY_DIR}/web)
file(COPY web DESTINATION ${CMAKE_BINARY_DIR} PATTERN node_modules EXCLUDE)
add_custom_target(dashboard ALL
  COMMAND ${NPM} ci --omit=dev --prefer-offline
  COMMAND ${NPM} run build -- dashboard
  WORKING_DIRECTORY ${WEB})
install(DIRECTORY ${WEB}/dashboard DESTINATION ${NATIVE})
