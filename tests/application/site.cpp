#include "tests/application/site.hpp"

#include "tests/support/container.hpp"

namespace rfaas::test {
namespace {

const auto place_name = [](const auto& test) { return test.param; };

}  // namespace

INSTANTIATE_TEST_SUITE_P(, AnyNode, testing::Values("private", "remote", "bubblewrap", "container"),
                         place_name);
INSTANTIATE_TEST_SUITE_P(, PlainNode, testing::Values("remote"), place_name);
INSTANTIATE_TEST_SUITE_P(, IsolatedNode, testing::Values("bubblewrap", "container"), place_name);

std::string call(const Lease& lease, std::string_view function, std::string_view input,
                 const CallOptions& options) {
  std::string output(65'536, '\0');
  output.resize(lease.function(function).execute(input, output, options));
  return output;
}

Site::Site() { std::filesystem::create_directory(home / "tmp"); }

Client& Site::client() {
  if (client_) return *client_;
  if (GetParam() == "private") return client_.emplace(Client::local(client_options));
  ProcessOptions options{.environment = {"TMPDIR=" + home / "tmp"}, .launcher = launcher};
  flags.insert(flags.begin(), {"--spares", GetParam() == "container" ? "0" : "1"});
  if (is_isolated()) flags.insert(flags.end(), {"--sandbox", GetParam()});
  if (GetParam() == "container") {
    std::ranges::copy(Container::shared().environment, std::back_inserter(options.environment));
    std::ranges::copy(Container::shared().flags, std::back_inserter(flags));
  }
  return client_.emplace(manager.emplace(home, "n1", flags, options).client(client_options));
}

Lease Site::lease(LeaseOptions options) {
  if (options.library.empty()) options.library = library("probing");
  if (GetParam() == "remote") options.transport = Transport::Tcp;
  options.hot_timeout = 0ms;
  return client().lease(options);
}

void Site::make(const std::string& command) const {
  const Finished made =
      run({"sh", "-ec", "cd \"$0\"; " + command, user.path()},
          {.environment = {"CC=gcc -g -shared -fPIC -w",
                           "PROBING=" + source_file("tests/application/probing.c")}});
  if (made.status != 0) throw std::runtime_error(command + ": " + made.errors);
}

}  // namespace rfaas::test
