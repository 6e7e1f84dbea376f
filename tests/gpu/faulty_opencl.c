// An OpenCL loader that passes all calls to the real one, but for the fault in OPENCL_FAULT.
//
// | Value | |
// |---|---|
// | platform | A first platform fails when it is asked for its devices |
// | crash | It crashes then |
// | groups | Each kernel is allowed groups of 128 threads |

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static char broken;

static int has_fault(const char* name) { return strcmp(getenv("OPENCL_FAULT"), name) == 0; }

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  if (has_fault("groups")) return REAL(clGetPlatformIDs)(room, platforms, count);
  if (platforms != NULL) {
    platforms[0] = (cl_platform_id)&broken;
    return REAL(clGetPlatformIDs)(room - 1, platforms + 1, NULL);
  }
  const cl_int status = REAL(clGetPlatformIDs)(0, NULL, count);
  ++*count;
  return status;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void* value,
                         size_t* size) {
  if (platform != (cl_platform_id)&broken)
    return REAL(clGetPlatformInfo)(platform, query, room, value, size);
  if (size != NULL) *size = sizeof "Broken";
  if (value != NULL) memcpy(value, "Broken", sizeof "Broken");
  return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id* devices, cl_uint* count) {
  if (platform != (cl_platform_id)&broken)
    return REAL(clGetDeviceIDs)(platform, type, room, devices, count);
  if (has_fault("crash")) raise(SIGKILL);
  return CL_INVALID_VALUE;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info query, size_t room, void* value,
                                size_t* size) {
  const cl_int status = REAL(clGetKernelWorkGroupInfo)(kernel, device, query, room, value, size);
  if (query == CL_KERNEL_WORK_GROUP_SIZE && has_fault("groups")) *(size_t*)value = 128;
  return status;
}
