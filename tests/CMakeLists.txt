find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cc)
add_executable(sureload_tests ${test_sources} fuzz/targets.cc)
sureload_unity(sureload_tests)
target_compile_options(sureload_tests PRIVATE -O0)
target_compile_definitions(sureload_tests PRIVATE SURELOAD_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_link_libraries(sureload_tests PRIVATE sureload_core GTest::gmock GTest::gtest_main)
add_test(NAME sureload_tests COMMAND sureload_tests)

# Here so that it is linted; tests/cli/test_install.py builds it as a user would.
add_executable(embed ../examples/embed/embed.cc)
target_link_libraries(embed PRIVATE sureload::sureload)

add_executable(bench_sweeps ../tools/benchmarks/sweeps.cc)
target_link_libraries(bench_sweeps PRIVATE sureload_core)

find_library(FUSE_LIBRARY fuse3 REQUIRED)
add_executable(faulty_mirror fuse/faulty_mirror.cc)
target_link_libraries(faulty_mirror PRIVATE sureload_os ${FUSE_LIBRARY})

# It links only with clang, in the build that `./run fuzz` makes.
add_executable(sureload_fuzz EXCLUDE_FROM_ALL fuzz/main.cc fuzz/targets.cc cpp/fixtures.cc
  cpp/structured_files.cc)
target_compile_definitions(sureload_fuzz PRIVATE SURELOAD_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_link_libraries(sureload_fuzz PRIVATE sureload_core)
target_link_options(sureload_fuzz PRIVATE -fsanitize=fuzzer)

add_library(other_libjpeg MODULE cache/other_libjpeg.cc)
target_compile_definitions(other_libjpeg PRIVATE SURELOAD_LIBJPEG="${jpeg_LIBRARY}")

add_executable(sureload_sweep fuzz/sweep.cc)
target_link_libraries(sureload_sweep PRIVATE sureload_core)

add_executable(bench_png ../tools/benchmarks/png.cc)
target_link_libraries(bench_png PRIVATE sureload_core)
add_executable(bench_scale ../tools/benchmarks/scale.cc)
target_link_libraries(bench_scale PRIVATE sureload_core)
add_library(slow_open MODULE ../tools/benchmarks/slow_open.cc)
add_executable(bench_serial ../tools/benchmarks/serial.cc)
target_link_libraries(bench_serial PRIVATE sureload_core)
target_link_options(bench_serial PRIVATE
  LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock,--wrap=pthread_cond_wait)
