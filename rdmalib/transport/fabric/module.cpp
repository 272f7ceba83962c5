// All of fabric.so. Linking libfabric here, and not opening it by name, binds the symbol versions
// that match the headers and finds the library where the build did.

#include "rdmalib/transport/fabric/entry_points.hpp"

extern "C" __attribute__((visibility("default")))
const rdmalib::fabric::EntryPoints rfaas_fabric_entry_points{
    RFAAS_VERSION, fi_getinfo, fi_dupinfo, fi_freeinfo, fi_fabric, fi_strerror, fi_version};
