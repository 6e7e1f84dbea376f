set(ONWARD_GTEST_SOURCES "" CACHE PATH "Build GoogleTest from here, as a cross build must")
if(ONWARD_GTEST_SOURCES)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${ONWARD_GTEST_SOURCES} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest QUIET)
endif()
if(NOT TARGET GTest::gtest_main)
  message(FATAL_ERROR "GoogleTest is not installed. Install it with:\n"
                      "  sudo apt-get install libgtest-dev\n")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT ONWARD_TRAINING)
  list(FILTER sources EXCLUDE REGEX /training_)
endif()
add_executable(onward_tests ${sources})
target_link_libraries(onward_tests PRIVATE onward_c onward_engine GTest::gtest_main)
# The tests' own code need not be fast, and builds in half the time this way.
target_compile_options(onward_tests PRIVATE -O1)

include(GoogleTest)
gtest_discover_tests(onward_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
