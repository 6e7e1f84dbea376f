#include "providers/gpu/drivers/opencl/driver.h"

#include <algorithm>
#include <mutex>

namespace onward::gpu::opencl {
namespace {

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

/// CLBlast's offsets are ints, and include where a matrix starts in its buffer.
constexpr int64_t kMaxElements = int64_t{1} << 29;

/// Calls a function whose last argument receives its status.
template <class Function, class... Args>
Handle create(std::string_view what, Function function, Args... arguments) {
  Status status = kSuccess;
  Handle handle = function(arguments..., &status);
  check(status, what);
  return handle;
}

struct OpenClProgram final : Program {
  explicit OpenClProgram(Owned kernel) : kernel(std::move(kernel)) {}

  Owned kernel;
  /// A kernel holds its arguments from when they are set until it is queued.
  mutable std::mutex mutex;
};

class OpenClQueue final : public Queue {
 public:
  OpenClQueue(const Api& api, Handle context, Handle device)
      : api_(api),
        queue_(
            create("clCreateCommandQueue", api.clCreateCommandQueue, context, device, uint64_t{0}),
            api.clReleaseCommandQueue),
        record_(create("clCreateBuffer", api.clCreateBuffer, context, kReadWrite,
                       sizeof(FaultRecord), nullptr),
                api.clReleaseMemObject),
        stages_(new std::byte[2 * kStagingBytes]) {
    clear_fault();
  }

  Handle handle() const { return queue_.get(); }

  std::byte* stage(int which) override { return &stages_[which * kStagingBytes]; }
  void leave_stage(int) override {}
  void wait_for_stage(int) override { finish(); }

  void write(Address target, const void* source, size_t bytes) override {
    check(api_.clEnqueueWriteBuffer(handle(), target.handle, 0, target.offset, bytes, source, 0,
                                    nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void read(void* target, Address source, size_t bytes) override {
    check(api_.clEnqueueReadBuffer(handle(), source.handle, 0, source.offset, bytes, target, 0,
                                   nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  void launch(const Program& program, int64_t groups,
              std::span<const Argument> arguments) override {
    const auto& own = static_cast<const OpenClProgram&>(program);
    const std::lock_guard lock(own.mutex);
    uint32_t index = 0;
    for (const Argument& argument : arguments)
      check(api_.clSetKernelArg(own.kernel.get(), index++, argument.size, argument.bytes()),
            "clSetKernelArg");
    const size_t group = kGroupSize;
    const size_t all = groups * group;
    check(api_.clEnqueueNDRangeKernel(handle(), own.kernel.get(), 1, nullptr, &all, &group, 0,
                                      nullptr, nullptr),
          "clEnqueueNDRangeKernel");
  }

  void finish() override { check(api_.clFinish(handle()), "clFinish"); }

  void* fault_record() override { return record_.get(); }

  FaultRecord take_fault() override {
    read(fault_.data(), {record_.get()}, sizeof fault_);
    finish();
    const FaultRecord found = fault_;
    if (found[0] != 0) clear_fault();
    return found;
  }

 private:
  void clear_fault() {
    fault_ = {};
    OpenClQueue::write({record_.get()}, fault_.data(), sizeof fault_);
    OpenClQueue::finish();
  }

  const Api& api_;
  Owned queue_;
  Owned record_;
  FaultRecord fault_ = {};
  std::unique_ptr<std::byte[]> stages_;
};

class OpenClDriver final : public Driver {
 public:
  OpenClDriver(const Api& api, Handle device)
      : api_(api),
        device_(device),
        context_(create("clCreateContext", api.clCreateContext, nullptr, 1U, &device_, nullptr,
                        nullptr)),
        has_float64_(api.device_text(device, kDeviceExtensions).find("cl_khr_fp64") !=
                     std::string::npos),
        is_cpu_((api.device_number<uint64_t>(device, kDeviceType) & kCpuType) != 0),
        units_(api.device_number<uint32_t>(device, kComputeUnits)),
        max_allocation_(api.device_number<uint64_t>(device, kMaxAllocation)) {
    if ((api.device_number<uint64_t>(device, kSingleConfig) & kRoundsDivideAndSqrt) != 0)
      build_options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  Abilities abilities() const override {
    return {.has_float64 = has_float64_, .width = units_ * (is_cpu_ ? 8 : kGroupSize)};
  }

  void* allocate(size_t bytes) override {
    if (bytes > max_allocation_) {
      fail(
          ErrorCode::kFail,
          "out of memory on the OpenCL device: a buffer of {} bytes is needed, and its largest has "
          "{}; use smaller inputs",
          bytes, max_allocation_);
    }
    return create("clCreateBuffer", api_.clCreateBuffer, context_, kReadWrite, bytes, nullptr);
  }

  void free(void* handle) noexcept override { api_.clReleaseMemObject(handle); }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<OpenClQueue>(api_, context_, device_);
  }

  std::unique_ptr<Program> compile(const std::string& name, const std::string& source,
                                   const Footprint&) override {
    const char* start = source.c_str();
    const Owned program(create("clCreateProgramWithSource", api_.clCreateProgramWithSource,
                               context_, 1U, &start, nullptr),
                        api_.clReleaseProgram);
    if (api_.clBuildProgram(program.get(), 1, &device_, build_options_.c_str(), nullptr, nullptr) !=
        kSuccess) {
      fail(ErrorCode::kFail, "OpenCL cannot compile the kernel {}; please report this:\n{}", name,
           Api::text_of([&](auto... rest) {
             return api_.clGetProgramBuildInfo(program.get(), device_, kBuildLog, rest...);
           }));
    }
    Owned kernel(create("clCreateKernel", api_.clCreateKernel, program.get(), name.c_str()),
                 api_.clReleaseKernel);
    // A kernel that needs many registers may be allowed fewer threads than the device's most.
    size_t threads = 0;
    check(api_.clGetKernelWorkGroupInfo(kernel.get(), device_, kKernelGroupSize, sizeof threads,
                                        &threads, nullptr),
          "clGetKernelWorkGroupInfo");
    if (threads < kGroupSize) {
      fail(ErrorCode::kFail,
           "the kernel {} needs groups of {} threads, but this OpenCL device allows it {}; update "
           "the driver, or use another device or provider",
           name, kGroupSize, threads);
    }
    return std::make_unique<OpenClProgram>(std::move(kernel));
  }

  Offer offer(const Problem& problem, Queue&) override {
    if (!std::holds_alternative<Product>(problem)) return Refusal{"OpenCL has no library for it"};
    const auto& p = std::get<Product>(problem);
    // CLBlast would sum 16-bit floats in 16 bits.
    if (p.dtype != DType::kFloat32) return Refusal{"CLBlast is used for float32 alone"};
    if (!p.epilogue.is_empty()) return Refusal{"CLBlast has no epilogues"};
    if (p.batch * std::max({p.m * p.k, p.k * p.n, p.m * p.n}) > kMaxElements)
      return Refusal{"CLBlast counts offsets in 32 bits"};
    return Routine{"CLBlast", 0, [this, p](Queue& queue, std::span<const Address> at, Address) {
                     multiply(static_cast<OpenClQueue&>(queue).handle(), p, at[kLeft], at[kRight],
                              at[kResult]);
                   }};
  }

  Address adopt(Address foreign, size_t bytes) override {
    Handle context = nullptr;
    size_t size = 0;
    api_.clGetMemObjectInfo(foreign.handle, kBufferContext, sizeof context, &context, nullptr);
    api_.clGetMemObjectInfo(foreign.handle, kBufferSize, sizeof size, &size, nullptr);
    require(context == context_,
            "expected an OpenCL buffer in Onward's context, such as an OrtValue's; copy others "
            "through the host");
    require(foreign.offset <= size && bytes <= size - foreign.offset,
            "expected an OpenCL buffer of {} bytes after its offset of {}, got one of {}", bytes,
            foreign.offset, size);
    return foreign;
  }

  Address publish(Address own) const override { return own; }
  /// OpenCL cannot wait for the queues of others.
  void wait_for_others() override {}

 private:
  void multiply(Handle queue, const Product& p, Address a, Address b, Address y) {
    const int32_t a_form = p.a.is_transposed ? kTransposed : kAsItIs;
    const int32_t b_form = p.b.is_transposed ? kTransposed : kAsItIs;
    const size_t a_pitch = p.a.is_transposed ? p.m : p.k;
    const size_t b_pitch = p.b.is_transposed ? p.k : p.n;
    const auto first = [](Address x) { return x.offset / sizeof(float); };
    require(std::max({first(a), first(b), first(y)}) <= INT32_MAX - kMaxElements,
            "CLBlast cannot reach past 6 GiB into a buffer; use smaller inputs");
    const std::lock_guard lock(clblast_mutex_);
    check(p.batch == 1
              ? api_.CLBlastSgemm(kRowMajor, a_form, b_form, p.m, p.n, p.k, 1, a.handle, first(a),
                                  a_pitch, b.handle, first(b), b_pitch, 0, y.handle, first(y), p.n,
                                  &queue, nullptr)
              : api_.CLBlastSgemmStridedBatched(
                    kRowMajor, a_form, b_form, p.m, p.n, p.k, 1, a.handle, first(a), a_pitch,
                    p.a.batch_stride, b.handle, first(b), b_pitch, p.b.batch_stride, 0, y.handle,
                    first(y), p.n, p.m * p.n, p.batch, &queue, nullptr),
          "product in CLBlast");
  }

  const Api& api_;
  Handle device_;
  Handle context_;
  bool has_float64_;
  bool is_cpu_;
  int64_t units_;
  uint64_t max_allocation_;
  std::string build_options_ = "-cl-std=CL1.2 -w";
  /// This keeps two threads from both compiling what CLBlast needs for a first product.
  std::mutex clblast_mutex_;
};

}  // namespace

std::unique_ptr<Driver> open_driver(const Api& api, Handle device) {
  return std::make_unique<OpenClDriver>(api, device);
}

}  // namespace onward::gpu::opencl
