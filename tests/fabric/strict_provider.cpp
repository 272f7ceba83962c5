// The strict provider's entry point, domains and regions.

#include <arpa/inet.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "tests/fabric/strict.hpp"

namespace strict {

void demand(bool kept, const char* rule) {
  if (kept) return;
  static_cast<void>(std::fprintf(stderr, "strict provider: %s\n", rule));
  std::abort();
}

namespace {

constexpr std::uint32_t api = FI_VERSION(1, 11);

const char* provider_name() {
  const char* posed = std::getenv("FI_STRICT_POSES_AS");
  return posed != nullptr ? posed : "strict";
}

bool poses_as(std::string_view name) { return name == provider_name(); }

/// Each domain's name, and its profile.
std::map<std::string, const Profile*> domains() {
  if (poses_as("efa")) return {{"efa0-rdm", profiles.data()}, {"efa1-rdm", profiles.data()}};
  if (poses_as("cxi")) return {{"cxi0", &profiles[1]}, {"cxi1", &profiles[1]}};
  std::map<std::string, const Profile*> all;
  for (const Profile& profile : profiles) all.emplace(profile.name, &profile);
  return all;
}

fi_info* real_info(const Profile& profile) {
  fi_info* hints = fi_allocinfo();
  hints->caps = FI_MSG | FI_RMA;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  // This old mode is virtual addresses and provider keys.
  hints->domain_attr->mr_mode = (profile.mr_mode & FI_MR_PROV_KEY) != 0 ? FI_MR_BASIC : 0;
  hints->fabric_attr->prov_name = ::strdup("net");
  fi_info* found = nullptr;
  demand(fi_getinfo(api, "127.0.0.1", nullptr, FI_SOURCE, hints, &found) == 0,
         "it needs the net provider");
  fi_info* first = fi_dupinfo(found);
  fi_freeinfo(found);
  fi_freeinfo(hints);
  return first;
}

fi_info* advertise(const std::string& name, const Profile& profile, const fi_info& hints) {
  fi_info* info = fi_allocinfo();
  info->caps = hints.caps;
  info->mode = profile.mode;
  info->addr_format = FI_ADDR_STR + 100;  // Nothing that a caller could interpret.
  info->ep_attr->type = FI_EP_RDM;
  info->ep_attr->max_msg_size = profile.max_size;
  info->tx_attr->inject_size = profile.inject_size;
  info->tx_attr->iov_limit = info->rx_attr->iov_limit = profile.vectors;
  info->tx_attr->rma_iov_limit = 1;
  info->tx_attr->size = info->rx_attr->size = profile.queue_size;
  info->domain_attr->name = ::strdup(name.c_str());
  info->domain_attr->threading = FI_THREAD_SAFE;
  info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  info->domain_attr->mr_mode = profile.mr_mode;
  info->domain_attr->mr_key_size = profile.key_size;
  info->fabric_attr->name = ::strdup("strict");
  return info;
}

int get_info(std::uint32_t version, const char* /*node*/, const char* /*service*/,
             std::uint64_t /*flags*/, const fi_info* hints, fi_info** list) {
  *list = nullptr;
  if (hints == nullptr) return -FI_ENODATA;
  const char* wanted = hints->fabric_attr->prov_name;
  if ((wanted != nullptr ? !poses_as(wanted) : poses_as("strict")) ||
      hints->ep_attr->type != FI_EP_RDM ||
      (hints->caps & ~(FI_MSG | FI_RMA | FI_REMOTE_COMM)) != 0) {
    return -FI_ENODATA;
  }
  demand(!poses_as("efa") || version >= std::min<std::uint32_t>(fi_version(), FI_VERSION(1, 18)),
         "the card's RDMA is off for a caller that asks for an older interface");
  for (const auto& [name, known] : domains()) {
    const Profile& profile = *known;
    if ((profile.mode & ~hints->mode) != 0 || hints->tx_attr->msg_order != 0 ||
        (profile.mr_mode & ~hints->domain_attr->mr_mode) != 0 ||
        hints->domain_attr->cq_data_size != 0 ||
        hints->domain_attr->data_progress == FI_PROGRESS_AUTO) {
      continue;
    }
    fi_info* info = advertise(name, profile, *hints);
    info->next = *list;
    *list = info;
    if (profile.name != "like_efa") continue;
    *list = fi_dupinfo(info);
    (*list)->next = info;
    std::free(std::exchange((*list)->fabric_attr->name, ::strdup("efa-direct")));
  }
  return *list != nullptr ? 0 : -FI_ENODATA;
}

int enable(Region& region) {
  const int result = fi_mr_reg(region.domain->real, region.range.iov_base, region.range.iov_len,
                               region.access, 0, region.key, 0, &region.real, nullptr);
  if (result == 0) region.key = fi_mr_key(region.real);
  return result;
}

void fill_region_functions(fi_ops& functions) {
  functions.close = [](fid* id) {
    Region& region = object_of<Region, fid_mr>(id);
    const std::lock_guard lock(region.domain->mutex);
    if (region.endpoint != nullptr && !region.domain->profile->regions_close_first) {
      return -FI_EBUSY;
    }
    if (region.real != nullptr) fi_close(&region.real->fid);
    region.domain->regions.erase(&region);
    delete &region;
    return 0;
  };
  functions.bind = [](fid* id, fid* endpoint, std::uint64_t flags) {
    Region& region = object_of<Region, fid_mr>(id);
    const std::lock_guard lock(region.domain->mutex);
    demand(region.real == nullptr && region.endpoint == nullptr && flags == 0,
           "a region is bound once, with no flags, and before it is enabled");
    region.endpoint = endpoint_of(endpoint);
    return 0;
  };
  functions.control = [](fid* id, int command, void* /*argument*/) {
    Region& region = object_of<Region, fid_mr>(id);
    demand(command == FI_ENABLE && region.endpoint != nullptr,
           "a region is enabled only once it is bound");
    return enable(region);
  };
}

int register_memory(fid* id, const void* start, std::size_t size, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t /*flags*/, fid_mr** made,
                    void* /*context*/) {
  Domain& domain = object_of<Domain, fid_domain>(id);
  const std::lock_guard lock(domain.mutex);
  demand(size > 0 && access != 0 && offset == 0, "a region has a size, an access and no offset");
  if (!domain.has(FI_MR_PROV_KEY)) {
    demand(domain.profile->key_size == 8 || key >> (8 * domain.profile->key_size) == 0,
           "a key fits in mr_key_size");
    if (std::ranges::count(domain.regions, key, &Region::key) > 0) return -FI_ENOKEY;
  }
  auto* region = new Region{{}, &domain, {const_cast<void*>(start), size}, access};
  region->fid = {FI_CLASS_MR, nullptr, table<fi_ops>([](auto& t) { fill_region_functions(t); })};
  region->mem_desc = region;
  region->key = key;
  domain.regions.insert(region);
  *made = region;
  return domain.has(FI_MR_ENDPOINT) ? 0 : enable(*region);
}

int close_domain(fid* id) {
  Domain& domain = object_of<Domain, fid_domain>(id);
  demand(domain.regions.empty() && fi_close(&domain.real->fid) == 0,
         "a domain closes after all that was made in it");
  fi_close(&domain.real_fabric->fid);
  fi_freeinfo(domain.real_info);
  delete &domain;
  return 0;
}

int open_domain(fid_fabric* /*fabric*/, fi_info* info, fid_domain** made, void* /*context*/) {
  demand(!poses_as("efa") || (info->caps & FI_REMOTE_COMM) != 0,
         "the shm path stays on unless only other hosts are asked for");
  auto* domain = new Domain{};
  domain->profile = domains().at(info->domain_attr->name);
  domain->note = info->domain_attr->name;
  if (const std::uint8_t* key = info->domain_attr->auth_key) {
    struct {
      std::uint32_t service;
      std::uint16_t vni;
    } read{};
    demand(info->domain_attr->auth_key_size == sizeof read,
           "an authorization key is a cxi_auth_key");
    std::memcpy(&read, key, sizeof read);
    domain->note += " service " + std::to_string(read.service) + " vni " + std::to_string(read.vni);
  }
  domain->note += '\n';
  domain->real_info = real_info(*domain->profile);
  demand(fi_fabric(domain->real_info->fabric_attr, &domain->real_fabric, nullptr) == 0 &&
             fi_domain(domain->real_fabric, domain->real_info, &domain->real, nullptr) == 0,
         "it needs a domain on loopback");
  domain->fid = {FI_CLASS_DOMAIN, nullptr, table<fi_ops>([](auto& t) { t.close = close_domain; })};
  domain->mr = table<fi_ops_mr>([](auto& t) { t.reg = register_memory; });
  domain->ops = table<fi_ops_domain>([](auto& t) {
    t.av_open = [](fid_domain* face, fi_av_attr* attributes, fid_av** vector, void* context) {
      return fi_av_open(static_cast<Domain*>(face)->real, attributes, vector, context);
    };
    t.cq_open = open_queue;
    t.endpoint = open_endpoint;
  });
  *made = domain;
  return 0;
}

int open_fabric(fi_fabric_attr* attributes, fid_fabric** made, void* /*context*/) {
  demand(std::string_view(attributes->name) == "strict", "efa-direct comes first, but will not do");
  *made = new fid_fabric{};
  (*made)->fid = {FI_CLASS_FABRIC, nullptr, table<fi_ops>([](auto& t) {
                    t.close = [](fid* id) {
                      delete reinterpret_cast<fid_fabric*>(id);
                      return 0;
                    };
                  })};
  (*made)->ops = table<fi_ops_fabric>([](auto& t) { t.domain = open_domain; });
  return 0;
}

}  // namespace
}  // namespace strict

extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  static fi_provider provider{FI_VERSION(9999, 0),  // The latest of a name is the one that counts.
                              FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                              {},
                              strict::provider_name(),
                              strict::get_info,
                              strict::open_fabric,
                              nullptr};
  return &provider;
}
