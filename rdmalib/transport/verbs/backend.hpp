#pragma once

#include "rdmalib/transport/backend.hpp"

/// InfiniBand, RoCE and iWARP: reliable connections. docs/internals/transports.md has the formats.
namespace rdmalib::verbs {

inline constexpr const char* device_setting = "verbs_device";
inline constexpr const char* port_setting = "verbs_port";
inline constexpr const char* gid_index_setting = "verbs_gid_index";
inline constexpr const char* traffic_class_setting = "verbs_traffic_class";
inline constexpr const char* service_level_setting = "verbs_service_level";
inline constexpr const char* connect_setting = "verbs_connect";

inline constexpr const char* rdma_cm_file = "dev/infiniband/rdma_cm";

/// Whether the settings ask for something that rdma_cm cannot do.
bool rules_out_rdma_cm(const Settings& settings);

Cards cards_of(const Host& host, const Settings& settings);
Findings examine(const Host& host, const Settings& settings, bool needed);

}  // namespace rdmalib::verbs
