#include "src/symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "trace/cuda/demangle.h"

namespace streamcheck {
namespace {

// Bounds the recursion into a damaged file.
constexpr int kDeepestScope = 200;

std::string text_attribute(Dwarf_Die* die, unsigned int name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
  return text != nullptr ? text : "";
}

Dwarf_Word number_attribute(Dwarf_Die* die, unsigned int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

std::string function_name(Dwarf_Die* die) {
  const std::string linkage = text_attribute(die, DW_AT_linkage_name);
  return linkage.empty() ? text_attribute(die, DW_AT_name) : demangle(linkage.c_str());
}

std::string full_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  return (std::filesystem::path(text_attribute(unit, DW_AT_comp_dir)) / file).lexically_normal();
}

// Clang writes no table of address ranges, so the units may have to be asked one by one.
Dwarf_Die* find_unit(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
  for (unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  }
  return nullptr;
}

// libdw's own search does not look inside a function that lacks the address, and so misses its
// lambdas.
void list_functions(Dwarf_Die scope, int depth, Binary::Functions& functions) {
  if (depth > kDeepestScope || dwarf_child(&scope, &scope) != 0) return;
  do {
    const int tag = dwarf_tag(&scope);
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (std::ptrdiff_t next = 0;
         tag == DW_TAG_subprogram && (next = dwarf_ranges(&scope, next, &base, &start, &end)) > 0;)
      functions[start] = dwarf_dieoffset(&scope);
    if (tag != DW_TAG_inlined_subroutine) list_functions(scope, depth + 1, functions);
  } while (dwarf_siblingof(&scope, &scope) == 0);
}

// The outermost first.
std::vector<Dwarf_Die> inlined_at(Dwarf_Die scope, Dwarf_Addr address) {
  std::vector<Dwarf_Die> inlined;
  for (bool more = dwarf_child(&scope, &scope) == 0; more;) {
    if (dwarf_haspc(&scope, address) <= 0) {
      more = dwarf_siblingof(&scope, &scope) == 0;
      continue;
    }
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) inlined.push_back(scope);
    more = dwarf_child(&scope, &scope) == 0;
  }
  return inlined;
}

// Splits the last location into the functions that were inlined at the address.
void add_inlined(Dwarf_Die* unit, const Binary::Functions& functions, Dwarf_Addr address,
                 std::vector<Location>& locations) {
  const auto next = functions.upper_bound(address);
  Dwarf_Die function;
  Dwarf_Files* files = nullptr;
  if (next == functions.begin() ||
      dwarf_offdie(dwarf_cu_getdwarf(unit->cu), std::prev(next)->second, &function) == nullptr ||
      dwarf_getsrcfiles(unit, &files, nullptr) != 0)
    return;
  for (std::vector<Dwarf_Die> scopes = inlined_at(function, address); !scopes.empty();
       scopes.pop_back()) {
    Dwarf_Die* scope = &scopes.back();
    Location caller = locations.back();
    caller.file = full_path(
        unit, dwarf_filesrc(files, number_attribute(scope, DW_AT_call_file), nullptr, nullptr));
    caller.line = static_cast<Int>(number_attribute(scope, DW_AT_call_line));
    locations.back().function = function_name(scope);
    locations.push_back(std::move(caller));
  }
}

}  // namespace

std::optional<Binary> Binary::open(const std::string& path, std::string_view build_id) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  // Or libdw would ask a server for the debug information of every system library.
  unsetenv("DEBUGINFOD_URLS");
  static const Dwfl_Callbacks kCallbacks{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                         dwfl_offline_section_address, nullptr};
  Binary binary;
  binary.dwfl_.reset(dwfl_begin(&kCallbacks), dwfl_end);
  binary.module_ = dwfl_report_elf(binary.dwfl_.get(), path.c_str(), path.c_str(), -1, 0, true);
  if (binary.module_ == nullptr || dwfl_report_end(binary.dwfl_.get(), nullptr, nullptr) != 0)
    return std::nullopt;

  const unsigned char* bytes = nullptr;
  GElf_Addr unused = 0;
  const int size = std::max(0, dwfl_module_build_id(binary.module_, &bytes, &unused));
  if (to_hex({bytes, static_cast<std::size_t>(size)}) != build_id) return std::nullopt;

  const int count = dwfl_module_getsymtab(binary.module_);
  for (int i = 1; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(binary.module_, i, &symbol, &start, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      binary.symbols_.push_back({start, symbol.st_size, name});
    }
  }
  std::ranges::stable_sort(binary.symbols_, {}, &Symbol::start);
  return binary;
}

std::vector<Location> Binary::locate(Int address) {
  const auto at = static_cast<Dwarf_Addr>(address);
  std::vector<Location> locations(1);
  const auto next = std::ranges::upper_bound(symbols_, at, {}, &Symbol::start);
  if (next != symbols_.begin() && at - (next - 1)->start < (next - 1)->size) {
    const std::string_view name = (next - 1)->name;  // perhaps with `@` and a version
    locations[0].function = demangle(std::string(name.substr(0, name.find('@'))).c_str());
    locations[0].function_offset = static_cast<Int>(at - (next - 1)->start);
  }
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = find_unit(module_, at, bias);
  Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, at - bias) : nullptr;
  if (int number = 0; line != nullptr && dwarf_lineno(line, &number) == 0) {
    locations[0].file = full_path(unit, dwarf_linesrc(line, nullptr, nullptr));
    locations[0].line = number;
    const auto [functions, is_new] = units_.try_emplace(dwarf_dieoffset(unit));
    if (is_new) list_functions(*unit, 0, functions->second);
    add_inlined(unit, functions->second, at - bias, locations);
  }
  return locations;
}

}  // namespace streamcheck
