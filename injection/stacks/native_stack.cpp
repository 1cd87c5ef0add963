#include "injection/stacks/native_stack.h"

#include <dlfcn.h>
#include <elf.h>
#include <execinfo.h>
#include <link.h>
#include <unwind.h>
#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <filesystem>
#include <span>

#include "base/text.h"

namespace streamcheck::injection {
namespace {

struct SlotSearch {
  void* const* first;
  std::span<void* const> addresses;
  std::vector<void* const*> slots{};
};

[[gnu::no_sanitize("address")]] _Unwind_Reason_Code visit_frame(_Unwind_Context* frame,
                                                                void* data) {
  // A longer way to the next frame leads to another stack, or off this one.
  constexpr std::ptrdiff_t kLargestFrame = std::ptrdiff_t{1} << 17;
  auto& [first, addresses, slots] = *static_cast<SlotSearch*>(data);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives registers as integers
  void* const* slot = reinterpret_cast<void* const*>(_Unwind_GetCFA(frame)) - 1;
  if (slots.empty() && slot < first) return _URC_NO_REASON;
  const bool follows =
      slots.empty() ? slot == first : slot > slots.back() && slot - slots.back() < kLargestFrame;
  if (!follows || *slot != addresses[slots.size()]) return _URC_END_OF_STACK;
  slots.push_back(slot);
  return slots.size() < addresses.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

// glibc's backtrace is the fallback: it gives the same answer at six times the cost.
Unwinder::Unwinder() : backtrace_(backtrace) {
  // It frees a thread's cache in the last round of destructors, when ThreadSanitizer has already
  // let go of the thread.
#ifndef __SANITIZE_THREAD__
  // An installed recorder's run path leads to the copy that is installed with it. Its header is
  // not used: Debian's package of that conflicts with LLVM's C++ library.
  if (void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL)) {
    if (void* function = dlsym(library, "unw_backtrace"))
      backtrace_ = reinterpret_cast<decltype(backtrace_)>(function);
  }
#endif
  // The first walk loads libraries and takes locks; better here than in a callback.
  void* address = nullptr;
  backtrace_(&address, 1);
  find_slots(&address, {&address, 1});
}

std::size_t Unwinder::walk(std::span<void*> addresses) const {
  return std::max(0, backtrace_(addresses.data(), static_cast<int>(addresses.size())));
}

std::vector<void* const*> find_slots(void* const* first, std::span<void* const> addresses) {
  // The compiler's unwinder reads the code at an address that it has no table for, and a
  // coroutine's stack can end in one that is not mapped.
  if (addresses.empty() || !std::ranges::all_of(addresses, [](void* address) {
        return _Unwind_FindEnclosingFunction(address) != nullptr;
      }))
    return {};
  SlotSearch search{first, addresses};
  search.slots.reserve(addresses.size());
  _Unwind_Backtrace(visit_frame, &search);
  if (search.slots.size() < addresses.size()) return {};
  return std::move(search.slots);
}

namespace {

using Segment = ElfW(Phdr);

std::span<const unsigned char> build_id_in(const dl_phdr_info& module, const Segment& notes) {
  const std::size_t alignment = std::max<std::size_t>(notes.p_align, 4);
  const auto aligned = [&](std::size_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
  std::span rest(reinterpret_cast<const unsigned char*>(module.dlpi_addr + notes.p_vaddr),
                 notes.p_memsz);
  for (ElfW(Nhdr) note{}; rest.size() >= sizeof note;) {
    std::memcpy(&note, rest.data(), sizeof note);
    const std::size_t body = aligned(sizeof note + note.n_namesz);
    if (body + note.n_descsz > rest.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU") {
      return rest.subspan(body, note.n_descsz);
    }
    rest = rest.subspan(std::min(rest.size(), aligned(body + note.n_descsz)));
  }
  return {};
}

// It holds copies: the module may be unloaded as soon as the search is over.
struct Search {
  std::uintptr_t address = 0;
  const std::function<void(const dl_phdr_info&)>& inspect;
  std::array<char, PATH_MAX> name{};
  std::array<unsigned char, 64> build_id{};
  std::size_t build_id_size = 0;
  std::uintptr_t bias = 0;
};

int visit(dl_phdr_info* module, std::size_t /*size*/, void* state) {
  auto& search = *static_cast<Search*>(state);
  const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
  const bool holds = std::ranges::any_of(segments, [&](const Segment& segment) {
    return segment.p_type == PT_LOAD &&
           search.address - module->dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
  if (!holds) return 0;
  std::string_view(module->dlpi_name).copy(search.name.data(), search.name.size() - 1);
  search.bias = module->dlpi_addr;
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE || search.build_id_size > 0) continue;
    const std::span<const unsigned char> id = build_id_in(*module, segment);
    search.build_id_size = std::min(id.size(), search.build_id.size());
    std::copy_n(id.begin(), search.build_id_size, search.build_id.begin());
  }
  if (search.inspect) search.inspect(*module);
  return 1;
}

}  // namespace

std::optional<LoadedModule> module_at(std::uintptr_t address,
                                      const std::function<void(const dl_phdr_info&)>& inspect) {
  Search search{.address = address, .inspect = inspect};
  if (dl_iterate_phdr(visit, &search) == 0) return std::nullopt;
  std::error_code ignored;
  static const auto* const program =
      new std::string(std::filesystem::read_symlink("/proc/self/exe", ignored));
  std::string path = search.name[0] == '\0' ? *program : search.name.data();
  if (!path.starts_with('/')) path = std::filesystem::absolute(path, ignored);
  return LoadedModule{path, to_hex(std::span(search.build_id).first(search.build_id_size)),
                      search.bias};
}

std::uint64_t count_unloads() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* out) {
        *static_cast<std::uint64_t*>(out) = module->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

}  // namespace streamcheck::injection
