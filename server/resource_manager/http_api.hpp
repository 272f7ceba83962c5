#pragma once

#include <map>

#include "server/resource_manager/http_server.hpp"

namespace rfaas::cluster {

class ResourceManager;

/// The routes, and who may use them.
HttpServer::Handler http_api(ResourceManager& manager);

struct RequestTarget {
  std::string path;
  std::map<std::string, std::string, std::less<>> parameters;
};

/// Splits "/add?node=a%20b". Throws Error for a bad escape or a repeated parameter.
RequestTarget parse_target(std::string_view target);

}  // namespace rfaas::cluster
