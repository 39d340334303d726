cmake_minimum_required(VERSION 3.20...4.0)
project(gaex LANGUAGES CXX)

option(GAEX_WERROR "Treat compiler warnings as errors" OFF)
option(GAEX_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_kernels NO_EXTRAS
  csrc/abstraction.cpp csrc/counting.cpp csrc/episodic.cpp csrc/images.cpp csrc/matmul.cpp csrc/module.cpp
  csrc/neighbours.cpp csrc/network.cpp csrc/optimizers.cpp csrc/scenes.cpp csrc/squares.cpp csrc/statistics.cpp
  csrc/tiles.cpp)
target_compile_features(_kernels PRIVATE cxx_std_17)
target_compile_options(_kernels PRIVATE -Wall -Wextra -fno-math-errno -fno-trapping-math
  $<$<BOOL:${GAEX_WERROR}>:-Werror>)
# A fused multiply-add would round some pixels differently from ale-py's resize.
set_source_files_properties(csrc/images.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

if(GAEX_SANITIZE)
  target_compile_options(_kernels PRIVATE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(_kernels PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _kernels DESTINATION gaex)
