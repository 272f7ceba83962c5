#include "rdmalib/os/sysfs.hpp"

#include <charconv>
#include <fstream>

namespace rdmalib::sysfs {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::string value_in(const fs::path& file) {
  const std::string line = first_line(file);
  const std::size_t colon = line.find(": ");
  return colon == std::string::npos ? line : line.substr(colon + 2);
}

std::set<fs::path> children(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

std::vector<std::uint32_t> parse_cpu_list(std::string_view text) {
  std::vector<std::uint32_t> cpus;
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end; ++at) {
    std::uint32_t first = 0;
    std::from_chars_result read = std::from_chars(at, end, first);
    if (read.ec != std::errc{}) break;
    std::uint32_t last = first;
    if (read.ptr != end && *read.ptr == '-') read = std::from_chars(read.ptr + 1, end, last);
    for (std::uint32_t cpu = first; cpu <= last && cpu < max_cpus; ++cpu) cpus.push_back(cpu);
    at = read.ptr;
    if (at == end || *at != ',') break;
  }
  return cpus;
}

}  // namespace rdmalib::sysfs
