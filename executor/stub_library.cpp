#include "executor/stub_library.hpp"

#include <elf.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <vector>

#include "common/loader/elf.hpp"

namespace rfaas::executor {
namespace {

/// The dynamic section follows, and then its strings.
struct Head {
  Elf64_Ehdr file;
  std::array<Elf64_Phdr, 3> segments;
  Elf64_Sym null_symbol;
};

}  // namespace

std::string stub_library(const std::string& name, std::span<const std::string> needed) {
  std::vector<Elf64_Dyn> entries;
  std::string strings(1, '\0');
  const auto add_string = [&](Elf64_Sxword tag, const std::string& text) {
    entries.push_back({tag, {strings.size()}});
    strings += text + '\0';
  };
  add_string(DT_SONAME, name);
  for (const std::string& path : needed) add_string(DT_NEEDED, path);
  entries.push_back({DT_SYMTAB, {offsetof(Head, null_symbol)}});
  entries.push_back({DT_STRSZ, {strings.size()}});
  const std::size_t entries_size = (entries.size() + 2) * sizeof(Elf64_Dyn);
  entries.push_back({DT_STRTAB, {sizeof(Head) + entries_size}});
  entries.push_back({DT_NULL, {0}});

  const std::size_t size = sizeof(Head) + entries_size + strings.size();
  const auto segment = [](Elf64_Word type, std::size_t start, std::size_t length) {
    const auto page = static_cast<std::size_t>(::getpagesize());
    return Elf64_Phdr{type,  PF_R | PF_W, start,  start,
                      start, length,      length, start == 0 ? page : 8};
  };
  Head head{};
  std::memcpy(head.file.e_ident, ELFMAG, SELFMAG);
  head.file.e_ident[EI_CLASS] = ELFCLASS64;
  head.file.e_ident[EI_DATA] = ELFDATA2LSB;
  head.file.e_ident[EI_VERSION] = EV_CURRENT;
  head.file.e_type = ET_DYN;
  head.file.e_machine = loader::own_machine();
  head.file.e_version = EV_CURRENT;
  head.file.e_ehsize = sizeof(Elf64_Ehdr);
  head.file.e_phoff = offsetof(Head, segments);
  head.file.e_phentsize = sizeof(Elf64_Phdr);
  head.file.e_phnum = head.segments.size();
  // Without the last, the loader would make the process's stacks executable.
  head.segments = {segment(PT_LOAD, 0, size), segment(PT_DYNAMIC, sizeof(Head), entries_size),
                   segment(PT_GNU_STACK, 0, 0)};

  std::string bytes(reinterpret_cast<const char*>(&head), sizeof head);
  return bytes.append(reinterpret_cast<const char*>(entries.data()), entries_size) + strings;
}

}  // namespace rfaas::executor
