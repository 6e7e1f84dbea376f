// What onnxruntime's session config entries mean in Onward.
#pragma once

#include <map>
#include <string>

namespace onward::frontend {

struct Options;

using ConfigEntries = std::map<std::string, std::string>;

/// Throws if an entry asks for other results, or other files, than Onward would give.
void check_config_entry(const std::string& key, const std::string& value);

/// The config entries whose keys start with this are options of the provider, such as
/// "ep.webgpuexecutionprovider.".
std::string provider_entry_prefix(std::string_view provider);

/// Changes the options as their entries ask. Any entry that Onward does not honour only tunes
/// onnxruntime, or is unknown to it too, and is noted in the log.
void apply_config_entries(Options& options);

}  // namespace onward::frontend
