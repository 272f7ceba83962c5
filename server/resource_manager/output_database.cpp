#include "server/resource_manager/output_database.hpp"

#include "base/os/files.hpp"
#include "common/program/log.hpp"

namespace rfaas::cluster {

using namespace std::chrono_literals;

namespace {
constexpr std::size_t small_cluster = 500;
}

void OutputDatabase::write() {
  timer_.cancel();
  due_ = false;
  if (file_.empty()) return;
  base::write_file_atomically(file_, settings::format_executors_database(registry_.entries()));
}

void OutputDatabase::write_soon() {
  if (file_.empty() || std::exchange(due_, true)) return;
  const auto pause = failing_ || registry_.size() > small_cluster ? 1000ms : 20ms;
  timer_.at(base::after(pause), [this] { try_to_write(); });
}

void OutputDatabase::write_promptly() {
  if (due_ && registry_.size() <= small_cluster) try_to_write();
}

void OutputDatabase::try_to_write() {
  try {
    write();
    failing_ = false;
  } catch (const std::system_error& error) {
    if (!std::exchange(failing_, true)) log::error("{}; trying again every second", error.what());
    write_soon();
  }
}

}  // namespace rfaas::cluster
