#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <array>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

/// "strict" is a libfabric provider for tests, found through FI_PROVIDER_PATH. It moves its bytes
/// with the net provider on loopback, but demands what cards are documented to demand and grants no
/// more than they do. A caller that breaks a rule is aborted, with the rule on stderr.
///
/// With FI_STRICT_POSES_AS=efa or cxi it takes that provider's place and name, with two cards. It
/// adds a line to the file in FI_STRICT_NOTES for each endpoint.
namespace strict {

/// Each is a domain. None has a wait object, an order or remote completion data.
struct Profile {
  std::string_view name;
  std::uint64_t mode;
  int mr_mode;
  std::size_t key_size;
  std::size_t inject_size;
  std::size_t vectors;
  std::size_t max_size;
  std::size_t queue_size;
  bool regions_close_first;  ///< As on cxi. Otherwise the endpoint does, as in fi_mr(3).
  unsigned busy_every;       ///< Every so many posts get -FI_EAGAIN until the queue is read.
  std::size_t endpoints;     ///< The most that a domain can have.
};

inline constexpr std::array<Profile, 3> profiles{
    {{"like_efa", FI_CONTEXT2, FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 8,
      0, 4, 1 << 30, 128, false, 0, 256},
     {"like_cxi", 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, 128, 1, 1 << 30, 128, true, 0, 511},
     {"least", FI_CONTEXT | FI_ASYNC_IOV, FI_MR_LOCAL | FI_MR_ENDPOINT, 1, 64, 3, 10000, 4, false,
      3, 8}}};

void demand(bool kept, const char* rule);

struct Endpoint;
struct Domain;

struct Region : fid_mr {
  Domain* domain;
  iovec range;
  std::uint64_t access;
  Endpoint* endpoint = nullptr;
  fid_mr* real = nullptr;  ///< Null until it is enabled.
};

struct Domain : fid_domain {
  [[nodiscard]] bool has(int mr_mode) const { return (profile->mr_mode & mr_mode) != 0; }

  const Profile* profile;
  fi_info* real_info;
  fid_fabric* real_fabric;
  fid_domain* real;
  std::mutex mutex;
  std::set<Region*> regions;
  std::string note;
  std::size_t endpoints;
};

/// The object that begins with this fid.
template <class Object, class Face>
Object& object_of(fid* id) {
  return *static_cast<Object*>(reinterpret_cast<Face*>(id));
}

/// A table of functions that are all null, so that a call that is not foreseen crashes.
template <class Table, class Fill>
Table* table(Fill fill) {
  static Table made = [&] {
    Table blank{};
    blank.size = sizeof blank;
    fill(blank);
    return blank;
  }();
  return &made;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** made, void* context);
int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context);
Endpoint* endpoint_of(fid* id);

}  // namespace strict
