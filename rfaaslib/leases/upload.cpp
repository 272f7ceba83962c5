#include "rfaaslib/leases/upload.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace rfaas::detail {
namespace {

/// Up to this size, sending files that the node turns out to have costs less than asking first.
constexpr std::uint64_t small_upload = std::uint64_t{64} << 10;

constexpr std::size_t piece_size = std::size_t{96} << 10;
constexpr std::size_t pieces_in_flight = 32;

std::uint64_t total_size(std::span<const ShippedFile* const> files) {
  std::uint64_t size = 0;
  for (const ShippedFile* file : files) size += file->entry.size;
  return size;
}

wire::ListFiles list_of(const wire::Id& share, std::span<const ShippedFile* const> files) {
  wire::ListFiles list{share};
  for (const ShippedFile* file : files) list.files.push_back(file->entry);
  return list;
}

/// A line on the terminal, for as long as a large upload takes.
class ProgressLine {
 public:
  ProgressLine(bool wanted, std::string node, std::uint64_t total)
      : visible_(wanted && total >= large && ::isatty(STDERR_FILENO) != 0),
        node_(std::move(node)),
        total_(total) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (visible_) static_cast<void>(std::fputs("\r\033[K", stderr));
  }

  void advance(std::uint64_t bytes) {
    done_ += bytes;
    if (!visible_ || base::Clock::now() < next_) return;
    next_ = base::after(std::chrono::milliseconds(100));
    const std::string line =
        fmt::format("\rrfaas: sending {} to {}: {}%\033[K", base::format_size(total_),
                    base::printable(node_), done_ * 100 / total_);
    static_cast<void>(std::fputs(line.c_str(), stderr));
  }

 private:
  static constexpr std::uint64_t large = std::uint64_t{16} << 20;

  bool visible_;
  std::string node_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  base::Deadline next_{};
};

}  // namespace

Upload::Upload(NodeConnection& node, const wire::Id& share,
               std::shared_ptr<const Application> application, bool shows_progress)
    : node_(node),
      share_(share),
      application_(std::move(application)),
      shows_progress_(shows_progress),
      description_(application_->description()) {
  for (const ShippedFile& file : application_->files()) unlisted_.push_back(&file);
  for (std::size_t place = 0; place < description_.dependencies.size(); ++place) {
    if (application_->always_sends(place) || node_.lacks(description_.dependencies[place])) {
      add_dependency(place);
    }
  }
}

void Upload::add_dependency(std::size_t place) {
  std::string& path = description_.dependencies[place].path;
  if (!path.empty()) return;
  for (ShippedFile& file : application_->dependency_files(place)) {
    unlisted_.push_back(&dependencies_.emplace_back(std::move(file)));
  }
  path = dependencies_.back().entry.path;
}

void Upload::add(const wire::Obstacle& obstacle) {
  if (obstacle.files_lost) {
    unlisted_.clear();
    for (const ShippedFile& file : application_->files()) unlisted_.push_back(&file);
    for (const ShippedFile& file : dependencies_) unlisted_.push_back(&file);
  }
  for (const std::uint32_t place : obstacle.missing_dependencies) {
    if (place >= description_.dependencies.size()) {
      throw Error(ErrorCode::ProtocolError, "the node asked for a dependency that there is not");
    }
    add_dependency(place);
    node_.note_lacking(description_.dependencies[place]);
  }
}

bool Upload::is_small() const {
  return unlisted_.size() <= wire::files_per_message && total_size(unlisted_) <= small_upload;
}

void Upload::send(const std::stop_token& stop) {
  if (unlisted_.empty()) return;
  const bool small = is_small();
  const std::vector<const ShippedFile*> files = std::exchange(unlisted_, {});
  if (small) {
    wire::ListFiles list = list_of(share_, files);
    wire::Blob& contents = list.contents.emplace();
    for (const ShippedFile* file : files) {
      const base::Bytes bytes = file->source ? file->source->bytes() : base::Bytes();
      contents.insert(contents.end(), bytes.begin(), bytes.end());
    }
    list_under_way_ = node_.session().ask(std::move(list));
    return;
  }
  std::vector<const ShippedFile*> missing;
  for (std::span left(files); !left.empty();) {
    const auto part = left.first(std::min(left.size(), wire::files_per_message));
    left = left.subspan(part.size());
    for (const std::uint32_t place : node_.session().ask(list_of(share_, part)).get(stop).places) {
      if (place >= part.size() || !part[place]->source) {
        throw Error(ErrorCode::ProtocolError, "the node asked for a file that there is not");
      }
      missing.push_back(part[place]);
    }
  }
  send_bytes(missing, stop);
}

void Upload::send_bytes(std::span<const ShippedFile* const> files, const std::stop_token& stop) {
  if (files.empty()) return;
  ProgressLine progress(shows_progress_, node_.label(), total_size(files));
  wire::Blob piece;
  std::size_t files_in_piece = 0;
  const auto send_piece = [&] {
    if (pieces_under_way_.size() == pieces_in_flight) {
      pieces_under_way_.front().get(stop);
      pieces_under_way_.pop_front();
    }
    progress.advance(piece.size());
    pieces_under_way_.push_back(
        node_.session().ask(wire::FileBytes{share_, std::exchange(piece, {})}));
    files_in_piece = 1;
  };
  for (const ShippedFile* file : files) {
    if (++files_in_piece > wire::files_per_message / 8) send_piece();
    for (base::Bytes left = file->source->bytes(); !left.empty();) {
      if (piece.size() == piece_size) send_piece();
      const base::Bytes part = left.first(std::min(left.size(), piece_size - piece.size()));
      piece.insert(piece.end(), part.begin(), part.end());
      left = left.subspan(part.size());
    }
  }
  send_piece();
}

void Upload::confirm(const std::stop_token& stop) {
  if (const auto list = std::exchange(list_under_way_, std::nullopt)) list->get(stop);
  for (; !pieces_under_way_.empty(); pieces_under_way_.pop_front()) {
    pieces_under_way_.front().get(stop);
  }
}

}  // namespace rfaas::detail
