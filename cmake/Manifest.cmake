# The manifest: what a build was made from, and what it made. This file gathers what is known when
# CMake configures. WriteManifest.cmake adds the commit, and the digests of the finished binaries.

set(at_run_time "loaded at run time")
if(ONWARD_CUDA)
  set(nvidia LicenseRef-NVIDIA-Proprietary)
  onward_dependency("NVIDIA driver" "for CUDA 12 or later" ${nvidia} "${at_run_time}, for CUDA")
  onward_dependency(NVRTC "12 or 13" ${nvidia} "${at_run_time}, for CUDA")
  onward_dependency(cuBLASLt "12 or 13" ${nvidia} "${at_run_time}, for CUDA")
  onward_dependency(cuDNN 9 ${nvidia} "${at_run_time}, for CUDA")
  onward_dependency(NCCL 2 BSD-3-Clause "${at_run_time}, for training on several GPUs")
  list(APPEND providers CUDAExecutionProvider)
endif()
if(ONWARD_OPENCL)
  onward_dependency("OpenCL loader" "1.2 or later" "BSD-2-Clause or Apache-2.0" "${at_run_time}, for OpenCL")
  onward_dependency(CLBlast "1.3 or later" Apache-2.0 "${at_run_time}, for OpenCL")
  list(APPEND providers OpenCLExecutionProvider)
endif()
list(APPEND providers CPUExecutionProvider)
if(ONWARD_TRAINING)
  onward_dependency(MPI "3 or later" "mpich2 or BSD-3-Clause-Open-MPI" "${at_run_time}, for training on several ranks")
endif()
foreach(codec IN ITEMS "libjpeg-turbo|2 or later|IJG AND BSD-3-Clause" "libpng|1.6|libpng-2.0"
        "libwebp|1|BSD-3-Clause" "libtiff|4.5 or later|libtiff" "OpenJPEG|2|BSD-2-Clause")
  string(REPLACE "|" ";" fields "${codec}")
  onward_dependency(${fields} "${at_run_time}, for ImageDecoder")
endforeach()

# Their versions are pyproject.toml's.
if(ONWARD_PYTHON)
  set(licences numpy=BSD-3-Clause ml_dtypes=Apache-2.0 rich=MIT huggingface_hub=Apache-2.0
      jinja2=BSD-3-Clause tokenizers=Apache-2.0 matplotlib=PSF-2.0)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
  file(STRINGS pyproject.toml requirements REGEX "^(dependencies|genai|plot) = ")
  foreach(entry IN LISTS licences)
    string(REPLACE = ";" entry ${entry})
    list(POP_FRONT entry name)
    string(REGEX MATCH "\"${name}([^\"]+)\"" found "${requirements}")
    onward_dependency(${name} "${CMAKE_MATCH_1}" ${entry} "a Python package")
  endforeach()
endif()

get_property(dependencies GLOBAL PROPERTY ONWARD_DEPENDENCIES)
get_property(instruction_sets GLOBAL PROPERTY ONWARD_INSTRUCTION_SETS)
foreach(name IN ITEMS CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS ONWARD_GENERATION ONWARD_PROVIDERS
        ONWARD_PYTHON ONWARD_SANITIZE ONWARD_TRAINING)
  list(APPEND options "${name}|${${name}}")
endforeach()
set(script ${PROJECT_BINARY_DIR}/WriteManifest.cmake)
configure_file(cmake/WriteManifest.cmake ${script} @ONLY)

# Digests are taken of the installed files, since installing may strip or change them.
function(onward_install_manifest folder)
  list(JOIN ARGN "|" binaries)
  install(CODE "
    set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}\")
    set(binaries \"${binaries}\")
    include(\"${script}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${folder}/manifest.json\")")
endfunction()

if(SKBUILD)
  onward_install_manifest(onward $<TARGET_FILE_NAME:_core> $<TARGET_FILE_NAME:onward-test-runner>)
  return()
endif()
include(GNUInstallDirs)
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_PREFIX}/share/onward ${CMAKE_INSTALL_FULL_LIBDIR})
onward_install_manifest(share/onward ${library_folder}/$<TARGET_FILE_NAME:onward>)
if(ONWARD_PYTHON)
  # For a checkout, which is imported as it is.
  set(folder ${PROJECT_SOURCE_DIR}/python/onward)
  add_custom_command(OUTPUT ${folder}/manifest.json DEPENDS _core ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -Dfolder=${folder} -Dbinaries=$<TARGET_FILE_NAME:_core> -P ${script})
  add_custom_target(onward_manifest ALL DEPENDS ${folder}/manifest.json)
endif()
