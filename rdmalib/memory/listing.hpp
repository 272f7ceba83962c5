#pragma once

#include <cstdint>
#include <memory>

#include "rdmalib/memory/area.hpp"

namespace rdmalib {

class AreaTables;

/// Holds an area, and makes find_area find it for as long as this lives.
class Listing {
 public:
  enum class Kind : std::uint8_t { Segment, Pin };

  Listing(std::shared_ptr<Area> area, Kind kind);
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing();

  [[nodiscard]] const std::shared_ptr<Area>& area() const { return area_; }
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  std::shared_ptr<Area> area_;
  Kind kind_;
  std::shared_ptr<AreaTables> tables_;
};

}  // namespace rdmalib
