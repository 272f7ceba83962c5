#include "executor/elf.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <string_view>

#include "rfaas/error.hpp"

// The linker's name for this program's own ELF header.
extern "C" const Elf64_Ehdr __ehdr_start;  // NOLINT

namespace rfaas::executor {
namespace {

using rdmalib::Bytes;

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorCode::LibraryNotLoadable, reason);
}

Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  if (!rdmalib::fits(offset, size, bytes.size())) refuse("the file is cut short or damaged");
  return bytes.subspan(offset, size);
}

template <class Entry>
Entry entry(Bytes table, std::uint64_t index) {
  Entry value{};
  std::memcpy(&value, slice(table, index * sizeof value, sizeof value).data(), sizeof value);
  return value;
}

Elf64_Ehdr checked_header(Bytes file) {
  if (file.size() < SELFMAG || std::memcmp(file.data(), ELFMAG, SELFMAG) != 0) {
    refuse("it is not a shared library: it has no ELF header");
  }
  const auto header = entry<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != __ehdr_start.e_machine) {
    refuse(fmt::format("it was built for another processor (ELF machine {}; the node is {})",
                       header.e_machine, __ehdr_start.e_machine));
  }
  if (header.e_type != ET_DYN) refuse("it is not a shared library (link it with -shared -fPIC)");
  return header;
}

/// The file as the loader sees it. Section headers may have been stripped, so they are not used.
class Image {
 public:
  explicit Image(Bytes file) : file_(file) {
    const Elf64_Ehdr header = checked_header(file);
    const Bytes table = slice(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    for (unsigned i = 0; i < header.e_phnum; ++i) {
      const auto segment = entry<Elf64_Phdr>(table, i);
      if (segment.p_type != PT_LOAD && segment.p_type != PT_DYNAMIC) continue;
      const Bytes content = slice(file, segment.p_offset, segment.p_filesz);
      if (segment.p_type == PT_LOAD) loaded_.push_back(segment);
      if (segment.p_type == PT_DYNAMIC) dynamic_ = content;
    }
  }

  /// From the table that a dynamic tag points at to the end of its segment. Empty if it has none.
  [[nodiscard]] Bytes table(Elf64_Sxword tag) const {
    for (std::size_t i = 0; i < dynamic_.size() / sizeof(Elf64_Dyn); ++i) {
      const auto item = entry<Elf64_Dyn>(dynamic_, i);
      if (item.d_tag == DT_NULL) break;
      if (item.d_tag == tag) return from(item.d_un.d_ptr);
    }
    return {};
  }

 private:
  [[nodiscard]] Bytes from(Elf64_Addr address) const {
    for (const Elf64_Phdr& segment : loaded_) {
      const std::uint64_t offset = address - segment.p_vaddr;
      if (offset >= segment.p_filesz) continue;
      return file_.subspan(segment.p_offset + offset, segment.p_filesz - offset);
    }
    return {};
  }

  Bytes file_;
  Bytes dynamic_;
  std::vector<Elf64_Phdr> loaded_;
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
  return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
         ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
}

}  // namespace

std::vector<std::string> exported_functions(Bytes file) {
  constexpr std::size_t longest_name = 1024;
  const Image image(file);
  const Bytes symbols = image.table(DT_SYMTAB);
  const Bytes strings = image.table(DT_STRTAB);
  const std::string_view text(reinterpret_cast<const char*>(strings.data()), strings.size());

  std::vector<std::string> names;
  for (std::uint64_t i = 0, count = count_symbols(image); i < count; ++i) {
    const auto symbol = entry<Elf64_Sym>(symbols, i);
    if (!is_exported_function(symbol) || symbol.st_name >= text.size()) continue;
    const std::string_view rest = text.substr(symbol.st_name, longest_name + 1);
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name.empty() || name.size() > longest_name) continue;
    if (name.starts_with("_Z") || name == "_init" || name == "_fini") continue;
    names.emplace_back(name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace rfaas::executor
