// symbolizer PID ADDRESS...: prints the function, file and line at each address of an executor.
// It is a program of its own, since an executor that has crashed cannot trust its own memory.

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

template <class T>
using Owned = std::unique_ptr<T, decltype([](T* memory) { std::free(memory); })>;  // NOLINT

std::string demangled(const char* name) {
  if (name == nullptr) return "?";
  const Owned<char> plain(abi::__cxa_demangle(name, nullptr, nullptr, nullptr));
  return plain && name[0] == '_' ? plain.get() : name;
}

std::string function_of(Dwarf_Die& scope) {
  Dwarf_Attribute attribute;
  const char* name = dwarf_formstring(dwarf_attr_integrate(&scope, DW_AT_linkage_name, &attribute));
  return demangled(name != nullptr ? name : dwarf_diename(&scope));
}

/// Where the function of an inlined scope was called.
std::string call_site(Dwarf_Die& unit, Dwarf_Die& scope) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  dwarf_formudata(dwarf_attr(&scope, DW_AT_call_file, &attribute), &file);
  dwarf_formudata(dwarf_attr(&scope, DW_AT_call_line, &attribute), &line);
  dwarf_getsrcfiles(&unit, &files, nullptr);
  const char* name = dwarf_filesrc(files, file, nullptr, nullptr);
  return fmt::format("{}:{}", name != nullptr ? name : "?", line);
}

/// One line for each function that is inlined at the address, and one for `function` itself.
Lines with_source(Dwarf_Die& unit, Dwarf_Addr address, const std::string& function) {
  Dwarf_Line* line = dwarf_getsrc_die(&unit, address);
  const char* file = dwarf_linesrc(line, nullptr, nullptr);
  int number = 0;
  if (file == nullptr || dwarf_lineno(line, &number) != 0) return {};
  std::string place = fmt::format("{}:{}", file, number);

  Lines lines;
  Dwarf_Die* found = nullptr;
  int count = dwarf_getscopes(&unit, address, &found);
  const Owned<Dwarf_Die> innermost(count > 0 ? found : nullptr);
  if (count > 0) count = dwarf_getscopes_die(innermost.get(), &found);
  const Owned<Dwarf_Die> scopes(count > 0 ? found : nullptr);
  for (Dwarf_Die& scope : std::span(scopes.get(), static_cast<std::size_t>(std::max(count, 0)))) {
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    lines.push_back(fmt::format("{} at {}", function_of(scope), place));
    place = call_site(unit, scope);
  }
  lines.push_back(fmt::format("{} at {}", function, place));
  return lines;
}

Lines describe(Dwfl_Module* module, const fs::path& file, Dwarf_Addr start, Dwarf_Addr address) {
  const std::string function = demangled(dwfl_module_addrname(module, address));
  // Clang writes no index of addresses, so the units are searched.
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) != 1) continue;
    if (Lines lines = with_source(*unit, address - bias, function); !lines.empty()) return lines;
  }
  return {fmt::format("{} in {}+{:#x}", function, file.filename().string(), address - start)};
}

/// The system's separate files of debugging information take too long to read.
int no_separate_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                     Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                     GElf_Word /*checksum*/, char** /*path*/) {
  return -1;
}

void print_frames(Dwfl* process, std::span<char*> addresses) {
  const fs::path own_folder = fs::read_symlink("/proc/self/exe").parent_path();
  bool any = false;
  for (std::size_t at = 0, repeats = 0; at < addresses.size(); at += 1 + repeats) {
    const std::string_view word = addresses[at];
    for (repeats = 0; at + repeats + 1 < addresses.size() && addresses[at + repeats + 1] == word;) {
      ++repeats;
    }
    const Dwarf_Addr address = std::strtoull(addresses[at], nullptr, 16);
    Lines lines{fmt::format("? at {:#x}", address)};
    if (Dwfl_Module* module = dwfl_addrmodule(process, address)) {
      Dwarf_Addr start = 0;
      const fs::path file =
          dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
      // The executor's own frames say nothing about the function.
      if (file == own_folder / "executor" && any) return;
      if (file == own_folder / "executor") continue;
      lines = describe(module, file, start, address);
    }
    if (repeats > 0) lines.back() += fmt::format(" ({} times)", repeats + 1);
    for (const std::string& line : lines) fmt::print("{}\n", line);
    any = std::fflush(stdout) == 0;
  }
}

}  // namespace

int main(int count, char** words) try {
  Dwfl_Callbacks callbacks{};
  callbacks.find_elf = dwfl_linux_proc_find_elf;
  callbacks.find_debuginfo = no_separate_file;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> process(dwfl_begin(&callbacks), dwfl_end);
  if (count < 2 || !process ||
      dwfl_linux_proc_report(process.get(),
                             static_cast<pid_t>(std::strtol(words[1], nullptr, 10))) != 0 ||
      dwfl_report_end(process.get(), nullptr, nullptr) != 0) {
    return 1;
  }
  print_frames(process.get(), std::span(words, static_cast<std::size_t>(count)).subspan(2));
  return 0;
} catch (const std::exception&) {
  return 1;
}
