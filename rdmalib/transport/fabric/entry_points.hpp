#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace rdmalib::fabric {

/// The functions of libfabric that are not inline in its headers.
struct EntryPoints {
  const char* release;  ///< Of rFaaS. It stays first, so that any release can read it.
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  decltype(&fi_version) version;
};

/// What the module calls its EntryPoints.
inline constexpr const char* entry_points_symbol = "rfaas_fabric_entry_points";

}  // namespace rdmalib::fabric
