#include "python/native/options.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>

#include <cmath>
#include <set>

namespace rfaas::python {
namespace {

template <std::unsigned_integral Number>
void convert(nb::handle value, Number& number) {
  number = nb::cast<Number>(value);
}

void convert(nb::handle value, bool& flag) { flag = nb::cast<bool>(value); }

void convert(nb::handle value, std::string& text) { text = system_text(value); }

void convert(nb::handle value, std::filesystem::path& path) { path = system_text(value); }

void convert(nb::handle value, Transport& transport) {
  transport = parse_transport(nb::cast<std::string>(value));
}

void convert(nb::handle value, std::chrono::milliseconds& time) {
  constexpr double most_seconds = 1e9;
  const auto seconds = nb::cast<double>(value);
  if (!(seconds >= 0)) throw std::bad_cast();
  time = std::chrono::milliseconds(std::llround(std::ceil(std::min(seconds, most_seconds) * 1000)));
}

template <class Element>
void convert(nb::handle value, std::vector<Element>& list) {
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value)) throw std::bad_cast();
  for (const nb::handle element : value) convert(element, list.emplace_back());
}

void convert(nb::handle value, std::map<std::string, std::string>& map) {
  for (const nb::handle entry : value.attr("items")()) {
    map[system_text(entry[0])] = system_text(entry[1]);
  }
}

class OptionReader {
 public:
  explicit OptionReader(const nb::dict& given) : given_(given) {}

  template <class Value>
  void operator()(const char* name, Value& value) {
    known_.insert(name);
    if (!given_.contains(name) || given_[name].is_none()) return;
    try {
      convert(given_[name], value);
    } catch (const Error&) {
      throw;
    } catch (const std::exception&) {
      const std::string shown = nb::repr(given_[name]).c_str();
      throw nb::type_error(fmt::format("{} cannot be {:.80}", name, shown).c_str());
    }
  }

  void refuse_others() const {
    for (const nb::handle key : given_.keys()) {
      const auto name = nb::cast<std::string>(key);
      if (known_.contains(name)) continue;
      throw nb::type_error(
          fmt::format("there is no option {}, but only {}", name, fmt::join(known_, ", ")).c_str());
    }
  }

 private:
  const nb::dict& given_;
  std::set<std::string> known_;
};

}  // namespace

std::string system_text(nb::handle value) {
  PyObject* converted = nullptr;
  if (PyUnicode_FSConverter(value.ptr(), &converted) == 0) nb::raise_python_error();
  return nb::steal<nb::bytes>(converted).c_str();
}

ClientOptions read_client_options(const nb::dict& given) {
  ClientOptions options;
  OptionReader read(given);
  read("key_file", options.key_file);
  read("peer_timeout", options.peer_timeout);
  read("source_address", options.source_address);
  read("local_cores", options.local_cores);
  read("local_memory_mib", options.local_memory_mib);
  read("transport_settings", options.transport_settings);
  read.refuse_others();
  return options;
}

LeaseOptions read_lease_options(const nb::dict& given) {
  LeaseOptions options;
  OptionReader read(given);
  read("library", options.library);
  read("cores", options.cores);
  read("memory_mib", options.memory_mib);
  read("transport", options.transport);
  read("hot_timeout", options.hot_timeout);
  read("pin_threads", options.pin_threads);
  read("process_per_worker", options.process_per_worker);
  read("min_cores", options.min_cores);
  read("wait", options.wait);
  read("load_timeout", options.load_timeout);
  read("name", options.name);
  read("files", options.files);
  read("environment", options.environment);
  read("working_folder", options.working_folder);
  read("cores_per_worker", options.cores_per_worker);
  read("wrapper", options.wrapper);
  read.refuse_others();
  return options;
}

}  // namespace rfaas::python
