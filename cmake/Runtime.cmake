# The C++ runtime. Packages carry their own, since a user's system may have an older one, or none.

option(ONWARD_STATIC_RUNTIME "Put GCC's C++ runtime inside the binaries" ${MINGW})

if(ONWARD_STATIC_RUNTIME)
  onward_dependency(libstdc++ ${CMAKE_CXX_COMPILER_VERSION} "GPL-3.0-or-later WITH GCC-exception-3.1"
                    "compiled in")
endif()
if(MINGW)
  add_link_options(-static)
  onward_dependency(MinGW-w64 "10 or later" "ZPL-2.1 AND MIT AND BSD-3-Clause" "compiled in")
elseif(ONWARD_STATIC_RUNTIME)
  # The unwinder stays the system's, which the C library uses too when it ends a thread.
  add_link_options(-static-libstdc++)
elseif(APPLE AND CMAKE_CROSSCOMPILING)
  # Without Apple's SDK, the compiler brings this one.
  onward_dependency(libc++ ${CMAKE_CXX_COMPILER_VERSION} "Apache-2.0 WITH LLVM-exception" "compiled in")
endif()

# libonward lends these parts of its runtime to the binaries that link to its C++ functions.
if(MINGW)
  # It lends all of it. With two copies, an exception, a lock or a thread's identity would mean one
  # thing in the DLL and another in the extension.
  set(ONWARD_RUNTIME_EXPORTS _Z* __cxa_* __dynamic_cast __emutls_* __gxx_* __once_proxy _Unwind_*
      clock_* nanosleep pthread_* sched_*)
elseif(ONWARD_STATIC_RUNTIME)
  # Threads and locks are the C library's. So copies need to share only each thread's record of the
  # exceptions that it is throwing and handling.
  set(ONWARD_RUNTIME_EXPORTS __cxa_get_globals*)
endif()

# A DLL can export only what it holds, so it takes in the parts that it does not use too.
function(onward_take_whole_runtime target)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
                  OUTPUT_VARIABLE original OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(runtime ${CMAKE_CURRENT_BINARY_DIR}/libstdc++.a)
  file(COPY_FILE ${original} ${runtime})
  # That part serves old programs only, and needs the DLL of pthreads.
  execute_process(COMMAND ${CMAKE_AR} d ${runtime} compatibility-condvar.o)
  target_link_libraries(${target} PRIVATE -Wl,--whole-archive,${runtime},-lpthread,--no-whole-archive)
endfunction()

function(onward_borrow_runtime target)
  if(MINGW)
    # Empty archives hide the compiler's runtime, whose variables the linker would prefer to the DLL's.
    foreach(name IN ITEMS stdc++ pthread)
      file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/no_runtime/lib${name}.a CONTENT "!<arch>\n" NEWLINE_STYLE UNIX)
    endforeach()
    target_link_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/no_runtime)
  elseif(ONWARD_STATIC_RUNTIME)
    # The binary's own copy must not mix with the system's, which other code in the process may use.
    target_link_options(${target} PRIVATE LINKER:--exclude-libs=libstdc++.a)
  endif()
endfunction()
