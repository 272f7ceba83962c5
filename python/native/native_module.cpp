// The module `rfaas._native`: the client, for the package's Python code. _native.pyi has its types.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/native/errors.hpp"
#include "python/native/native_function.hpp"
#include "python/native/options.hpp"
#include "python/native/task_pool.hpp"
#include "python/native/waiting.hpp"

namespace rfaas::python {
namespace {

using namespace nb::literals;

/// C++ owns these, so that a thread without the GIL can drop them.
struct LeaseHandle {
  std::shared_ptr<Lease> lease;

  [[nodiscard]] const std::shared_ptr<Lease>& get() const {
    if (!lease) throw Error(ErrorCode::InvalidArgument, "this lease belongs to a pool");
    return lease;
  }
};
struct PoolHandle {
  std::shared_ptr<TaskPool> pool;
};

void translate_error(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = to_python(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

Client make_client(std::string_view source, nb::handle where, const nb::dict& given) {
  const ClientOptions options = read_client_options(given);
  const std::string place = system_text(where);
  const ReleasedGil released;
  if (source == "connect") return Client::connect(place, options);
  if (source == "from_database") return Client::from_database(place, options);
  return source == "local" ? Client::local(options) : Client::from_environment(options);
}

nb::tuple to_tuple(const Usage& usage) {
  const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
  return nb::make_tuple(seconds(usage.core_time), seconds(usage.cpu_time), usage.peak_memory_bytes,
                        usage.calls, seconds(usage.function_time), seconds(usage.hot_polling_time));
}

void bind_leases(nb::module_& module) {
  nb::class_<Client>(module, "Client")
      .def(nb::new_(&make_client))
      .def("lease", [](const Client& client, const nb::dict& given) {
        return run_interruptibly([client, options = read_lease_options(given)] {
          return LeaseHandle{std::make_shared<Lease>(client.lease(options))};
        });
      });

  nb::class_<LeaseHandle>(module, "Lease")
      .def("function", [](const LeaseHandle& self,
                          std::string_view name) { return NativeFunction(self.get(), name); })
      .def("function_names", [](const LeaseHandle& self) { return self.get()->function_names(); })
      .def("cores", [](const LeaseHandle& self) { return self.get()->cores(); })
      .def("workers", [](const LeaseHandle& self) { return self.get()->workers(); })
      .def("transport", [](const LeaseHandle& self,
                           unsigned worker) { return to_string(self.get()->transport(worker)); })
      .def("node",
           [](const LeaseHandle& self, unsigned worker) { return self.get()->node(worker); })
      .def("resize",
           [](const LeaseHandle& self, unsigned cores) {
             run_interruptibly([lease = self.get(), cores] { lease->resize(cores); });
           })
      .def("release", [](const LeaseHandle& self) {
        return to_tuple(run_interruptibly([lease = self.get()] { return lease->release(); }));
      });
}

CallOptions call_options(std::optional<unsigned> worker, std::optional<double> timeout,
                         unsigned retries) {
  CallOptions options{.worker = worker, .retries = retries};
  if (timeout) options.timeout.emplace(*timeout);
  return options;
}

void bind_functions(nb::module_& module) {
  nb::class_<CallOptions>(module, "CallOptions").def(nb::new_(&call_options));

  nb::class_<NativeFunction>(module, "Function")
      .def_prop_ro("name", [](const NativeFunction& self) { return self.function().name(); })
      .def_prop_ro("signature",
                   [](const NativeFunction& self) { return self.function().signature(); })
      .def("execute", &NativeFunction::execute, nb::arg().none(), nb::arg().none(), nb::arg())
      .def("call_typed", &NativeFunction::call_typed);

  module.def("allocate", [](std::size_t size) {
    static const auto* const pool = new rdmalib::MemoryPool();  // Arrays may outlive statics.
    CallBuffer block = CallBuffer::in_pool(*pool, std::max<std::size_t>(size, 1));
    return export_bytes(block.bytes.first(size), std::move(block.owner), true);
  });
}

void bind_refs(nb::module_& module) {
  nb::class_<StoredValue>(module, "StoredValue")
      .def_prop_ro("id", &StoredValue::id)
      .def("wait", &StoredValue::wait, nb::arg().none())
      .def("fetch", &StoredValue::fetch);

  nb::class_<ValueGraph>(module, "ValueGraph")
      .def("put", &ValueGraph::put, nb::arg().none(), nb::arg())
      .def("submit", &ValueGraph::submit)
      .def("watch", &ValueGraph::watch)
      .def("collect", &ValueGraph::collect);
}

void bind_pool(nb::module_& module) {
  nb::class_<PoolTask>(module, "PoolTask")
      .def("wait", &PoolTask::wait, "timeout"_a = nb::none())
      .def("observe", &PoolTask::observe)
      .def("is_sent", &PoolTask::is_sent)
      .def("withdraw", &PoolTask::withdraw)
      .def("is_withdrawn", &PoolTask::is_withdrawn)
      .def("stop", &PoolTask::stop);

  nb::class_<PoolHandle>(module, "Pool")
      .def(nb::new_([](LeaseHandle& lease, nb::handle hooks, std::optional<double> timeout,
                       unsigned retries) {
        return PoolHandle{
            std::make_shared<TaskPool>(std::move(lease.lease), hooks, timeout, retries)};
      }))
      .def_prop_ro("workers", [](PoolHandle& self) { return self.pool->workers(); })
      .def("require_open", [](PoolHandle& self) { self.pool->require_open(); })
      .def("submit",
           [](PoolHandle& self, const nb::tuple& task) {
             return self.pool->submit(task[0], task[1], task[2]);
           })
      .def(
          "submit_chunk",
          [](PoolHandle& self, nb::handle function, const nb::tuple& columns) {
            return self.pool->submit_chunk(function, columns);
          },
          nb::arg().none(), nb::arg())
      .def("graph", [](PoolHandle& self) { return self.pool->graph(); })
      .def("hold", [](PoolHandle& self, std::uint64_t holder) { self.pool->hold(holder); })
      .def("let_go", [](PoolHandle& self, std::uint64_t holder) { self.pool->let_go(holder); })
      .def("mark_broken", [](PoolHandle& self) { self.pool->mark_broken(); })
      .def("pending", [](PoolHandle& self) { return self.pool->pending(); })
      .def("collect", [](PoolHandle& self) { self.pool->collect(); })
      .def("close", [](PoolHandle& self) { self.pool->close(); })
      .def("release", [](PoolHandle& self) { self.pool->release(); });
}

}  // namespace
}  // namespace rfaas::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(rfaas::python::translate_error);
  module.attr("__version__") = RFAAS_VERSION;
  rfaas::python::bind_leases(module);
  rfaas::python::bind_functions(module);
  rfaas::python::bind_refs(module);
  rfaas::python::bind_pool(module);
}
