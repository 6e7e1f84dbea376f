#include "frontend/trace.h"

#include <array>
#include <ctime>

#include "base/json.h"
#include "base/memory/file.h"

namespace onward::frontend {
namespace {

double microseconds(Profile::Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

std::tm local_time(std::time_t moment) {
  std::tm fields = {};
#ifdef _WIN32
  localtime_s(&fields, &moment);
#else
  localtime_r(&moment, &fields);
#endif
  return fields;
}

}  // namespace

std::vector<std::string> trace_events(const Profile& profile, const TraceProcess& process) {
  std::vector<std::string> events;
  const auto add = [&](Json::Object event) { events.push_back(Json(std::move(event)).dump()); };
  if (!process.name.empty()) {
    add({{"name", "process_name"},
         {"ph", "M"},
         {"pid", process.id},
         {"args", Json::Object{{"name", process.name}}}});
  }
  for (const Profile::Event& event : profile.events) {
    Json::Object arguments = {{"op_name", event.op},
                              {"provider", event.provider},
                              {"output_shape", event.shape},
                              {"flops", event.flops}};
    if (!event.work.kernels.empty()) arguments["kernels"] = join(event.work.kernels);
    if (!event.work.refusal.empty()) arguments["refusal"] = event.work.refusal;
    add({{"name", event.node.empty() ? event.op : event.node},
         {"cat", "Node"},
         {"ph", "X"},
         {"pid", process.id},
         {"tid", 0},
         {"ts", microseconds(event.start) + process.shift_us},
         {"dur", microseconds(event.duration)},
         {"args", std::move(arguments)}});
  }
  return events;
}

void write_trace(const std::vector<std::string>& events, const std::filesystem::path& path) {
  AtomicFile file(path);
  file.write("[");
  file.write(join(events, ",\n"));
  file.write("]\n");
  file.commit();
}

std::filesystem::path stamped_trace_path(std::filesystem::path prefix) {
  using std::chrono::system_clock;
  const auto now = system_clock::now();
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  const std::tm fields = local_time(system_clock::to_time_t(second));
  std::array<char, 32> stamp = {};
  std::strftime(stamp.data(), stamp.size(), "%Y-%m-%d_%H-%M-%S", &fields);
  prefix += text("_{}_{:09}.json", stamp.data(), std::chrono::nanoseconds(now - second).count());
  return prefix;
}

}  // namespace onward::frontend
