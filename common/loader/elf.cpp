#include "common/loader/elf.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "rfaas/error.hpp"

// The linker's name for this program's own ELF header.
extern "C" const Elf64_Ehdr __ehdr_start;  // NOLINT

namespace rfaas::loader {
namespace {

using base::Bytes;

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorCode::LibraryNotLoadable, reason);
}

Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  if (!base::fits(offset, size, bytes.size())) refuse("the file is cut short or damaged");
  return bytes.subspan(offset, size);
}

template <class Entry>
Entry entry_at(Bytes bytes, std::uint64_t offset) {
  Entry value{};
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

template <class Entry>
Entry entry(Bytes table, std::uint64_t index) {
  return entry_at<Entry>(table, index * sizeof(Entry));
}

Elf64_Ehdr header_of(Bytes file) {
  if (file.size() < SELFMAG || std::memcmp(file.data(), ELFMAG, SELFMAG) != 0) {
    refuse("it is not a shared library: it has no ELF header");
  }
  return entry<Elf64_Ehdr>(file, 0);
}

/// The file as the loader sees it. Section headers may have been stripped, so they are not used.
class Image {
 public:
  explicit Image(Bytes file) {
    constexpr std::size_t most_segments = 256;
    const Elf64_Ehdr header = header_of(file);
    if (header.e_ident[EI_CLASS] != ELFCLASS64) refuse("it is not a 64-bit library");
    if (header.e_type != ET_DYN) refuse("it is not a shared library (link it with -shared -fPIC)");
    const Bytes segments = slice(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    if (header.e_phnum > most_segments) refuse("the file is damaged: it has too many segments");
    for (unsigned i = 0; i < header.e_phnum; ++i) {
      const auto segment = entry<Elf64_Phdr>(segments, i);
      const auto content = [&] { return slice(file, segment.p_offset, segment.p_filesz); };
      if (segment.p_type == PT_LOAD) loaded_.emplace_back(segment.p_vaddr, content());
      if (segment.p_type == PT_DYNAMIC) dynamic_ = content();
      if (segment.p_type == PT_NOTE && build_id_.empty()) find_build_id(content());
    }
    strings_ = table(DT_STRTAB);
  }

  /// Those of the dynamic section's entries with this tag.
  [[nodiscard]] std::vector<std::uint64_t> values(Elf64_Sxword tag) const {
    std::vector<std::uint64_t> found;
    for (std::size_t i = 0; i < dynamic_.size() / sizeof(Elf64_Dyn); ++i) {
      const auto item = entry<Elf64_Dyn>(dynamic_, i);
      if (item.d_tag == DT_NULL) break;
      if (item.d_tag == tag) found.push_back(item.d_un.d_val);
    }
    return found;
  }

  /// From the table that a dynamic tag points at to the end of its segment. Empty if it has none.
  [[nodiscard]] Bytes table(Elf64_Sxword tag) const {
    const std::vector<std::uint64_t> addresses = values(tag);
    if (addresses.empty()) return {};
    for (const auto& [start, content] : loaded_) {
      if (addresses[0] - start < content.size()) return content.subspan(addresses[0] - start);
    }
    return {};
  }

  /// Empty if there is none, or if it is longer than `longest`.
  [[nodiscard]] std::string_view string(std::uint64_t offset, std::size_t longest = 1024) const {
    if (offset >= strings_.size()) return {};
    const std::string_view all(reinterpret_cast<const char*>(strings_.data()), strings_.size());
    const std::string_view rest = all.substr(offset, longest + 1);
    const std::string_view text = rest.substr(0, rest.find('\0'));
    return text.size() > longest ? std::string_view() : text;
  }

  [[nodiscard]] Bytes build_id() const { return build_id_; }

 private:
  void find_build_id(Bytes notes) {
    constexpr std::size_t longest = 64;
    constexpr std::size_t searched = 4096;
    notes = notes.first(std::min(notes.size(), searched));
    for (std::uint64_t at = 0; base::fits(at, sizeof(Elf64_Nhdr), notes.size());) {
      const auto note = entry_at<Elf64_Nhdr>(notes, at);
      const std::uint64_t content = at + sizeof note + base::round_up(note.n_namesz, 4);
      if (!base::fits(content, note.n_descsz, notes.size())) return;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= longest) {
        build_id_ = notes.subspan(content, note.n_descsz);
      }
      at = content + base::round_up(note.n_descsz, 4);
    }
  }

  Bytes dynamic_;
  Bytes strings_;
  Bytes build_id_;
  std::vector<std::pair<Elf64_Addr, Bytes>> loaded_;
};

/// Only the hash tables tell how many symbols there are.
std::uint64_t count_symbols(const Image& image) {
  const Bytes hash = image.table(DT_GNU_HASH);
  if (hash.empty()) return entry<std::uint32_t>(image.table(DT_HASH), 1);

  const auto word = [&](std::uint64_t index) -> std::uint64_t {
    return entry<std::uint32_t>(hash, index);
  };
  const std::uint64_t first_hashed = word(1);
  const std::uint64_t buckets = 4 + 2 * word(2);
  const std::uint64_t chains = buckets + word(0);
  std::uint64_t last = 0;
  for (std::uint64_t at = buckets; at < chains; ++at) last = std::max(last, word(at));
  if (last == 0 || last < first_hashed) return first_hashed;
  while ((word(chains + last - first_hashed) & 1) == 0) ++last;
  return last + 1;
}

bool is_exported_function(const Elf64_Sym& symbol) {
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  return (type == STT_FUNC || type == STT_GNU_IFUNC) && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
}

/// The N of the glibc 2.N that has this symbol version, or 0 if it is none of glibc's.
std::uint32_t glibc_release(std::string_view version) {
  constexpr std::string_view prefix = "GLIBC_2.";
  if (version == "GLIBC_ABI_DT_RELR") return 36;
  std::uint32_t minor = 0;
  if (version.starts_with(prefix)) {
    std::from_chars(version.data() + prefix.size(), version.data() + version.size(), minor);
  }
  return minor;
}

std::uint32_t glibc_needed(const Image& image) {
  const Bytes table = image.table(DT_VERNEED);
  std::uint32_t newest = 0;
  std::size_t budget = 65'536;  // The chains of a damaged file may be of any length.
  for (std::uint64_t at = 0; !table.empty() && budget > 0;) {
    const auto library = entry_at<Elf64_Verneed>(table, at);
    std::uint64_t place = at + library.vn_aux;
    for (unsigned i = 0; i < library.vn_cnt && budget > 1; ++i, --budget) {
      const auto version = entry_at<Elf64_Vernaux>(table, place);
      if ((version.vna_flags & VER_FLG_WEAK) == 0) {
        newest = std::max(newest, glibc_release(image.string(version.vna_name)));
      }
      place += version.vna_next;
    }
    if (library.vn_next == 0) break;
    at += library.vn_next;
    --budget;
  }
  return newest;
}

}  // namespace

std::uint16_t machine_of(Bytes file) { return header_of(file).e_machine; }
std::uint16_t own_machine() { return __ehdr_start.e_machine; }

std::string machine_name(std::uint16_t machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86-64";
    case EM_AARCH64:
      return "aarch64";
    case EM_386:
      return "i386";
    case EM_ARM:
      return "32-bit arm";
    case EM_PPC64:
      return "ppc64";
    case EM_RISCV:
      return "riscv";
    default:
      return fmt::format("ELF machine {}", machine);
  }
}

LibraryInfo describe(Bytes file) {
  const Image image(file);
  LibraryInfo info{.build = {.id = {image.build_id().begin(), image.build_id().end()},
                             .size = file.size(),
                             .glibc = glibc_needed(image)}};
  for (const std::uint64_t count : image.values(DT_VERDEFNUM)) {
    info.build.symbol_versions = static_cast<std::uint32_t>(count);
  }
  const std::vector<std::uint64_t> needed = image.values(DT_NEEDED);
  if (needed.size() > wire::max_dependencies) {
    refuse(fmt::format("it has more than {} dependencies", wire::max_dependencies));
  }
  for (const std::uint64_t name : needed) info.needed.emplace_back(image.string(name));
  for (const Elf64_Sxword tag : {DT_RPATH, DT_RUNPATH}) {
    const std::vector<std::uint64_t> paths = image.values(tag);
    if (!paths.empty()) info.search_path = image.string(paths[0], std::size_t{1} << 20);
  }
  return info;
}

LibraryInfo identify(Bytes file) {
  LibraryInfo info = describe(file);
  if (info.build.id.empty()) {
    wire::Writer{info.build.id}(
        std::hash<std::string_view>()({reinterpret_cast<const char*>(file.data()), file.size()}));
  }
  return info;
}

Symbols symbols_of(Bytes file) {
  const Image image(file);
  const Bytes table = image.table(DT_SYMTAB);
  Symbols found;
  for (std::uint64_t i = 0, count = count_symbols(image); i < count; ++i) {
    const auto symbol = entry<Elf64_Sym>(table, i);
    const bool imported = symbol.st_shndx == SHN_UNDEF;
    if (!imported && !is_exported_function(symbol)) continue;
    const std::string_view name = image.string(symbol.st_name);
    if (name.empty() || name.starts_with("_Z") || name == "_init" || name == "_fini") continue;
    (imported ? found.imports : found.functions).emplace_back(name);
  }
  std::ranges::sort(found.functions);
  found.functions.erase(std::ranges::unique(found.functions).begin(), found.functions.end());
  return found;
}

}  // namespace rfaas::loader
