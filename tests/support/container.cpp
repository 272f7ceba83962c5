#include "tests/support/container.hpp"

#include <fmt/core.h>

namespace rfaas::test {

const Container& Container::shared() {
  static const Container container;
  return container;
}

Container::Container() {
  const std::string root = folder_.path();
  const std::string storage = folder_.write(
      "storage.conf",
      fmt::format("[storage]\ndriver='vfs'\nrunroot='{0}/run'\ngraphroot='{0}/store'\n"
                  "rootless_storage_path='{0}/store'\n",
                  root));
  const std::string engine = folder_.write(
      "containers.conf",
      fmt::format("[containers]\ndefault_ulimits=['nofile=1024:1024','nproc=1024:1024']\n"
                  "[engine]\nruntime='runc'\ncgroup_manager='cgroupfs'\nevents_logger='none'\n"
                  "tmp_dir='{}/engine'\n",
                  root));
  environment = {"CONTAINERS_STORAGE_CONF=" + storage, "CONTAINERS_CONF=" + engine};
  const Finished made =
      run({source_file("tests/executor_manager/make-image"), "rfaas-test",
           built_file("libexec/rfaas/executor"), built_file("libexec/rfaas/symbolizer")},
          {.environment = environment});
  if (made.status != 0) throw std::runtime_error("cannot make an image: " + made.errors);
}

}  // namespace rfaas::test
