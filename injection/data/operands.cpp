#include "injection/data/operands.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "injection/support/fingerprint.h"

namespace streamcheck::injection {
namespace {

// Bounds a thread's memory where addresses never repeat. A set that is forgotten gets a new number.
constexpr std::size_t kMostRemembered = 1 << 16;
constexpr std::size_t kWord = sizeof(std::uint64_t);
// Static memory can be registered below this, where a word is more likely to be a count.
constexpr std::uint64_t kLowestAddress = std::uint64_t{1} << 32;
constexpr std::uint64_t kHighestAddress = std::uint64_t{1} << 56;

// Some libraries pass all arguments in one buffer, through a list of keys and values.
std::span<const char> packed_arguments(void** extra) {
  const char* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const char*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const std::size_t*>(extra[1]);
  }
  return {buffer, buffer != nullptr ? size : 0};
}

}  // namespace

Operands::Operands(const AddressSpace& memory) : memory_(memory) {
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    queries_ = {reinterpret_cast<Query>(dlsym(driver, "cuFuncGetParamInfo")),
                reinterpret_cast<Query>(dlsym(driver, "cuKernelGetParamInfo"))};
  }
}

// These are the only CUDA calls that a callback makes. They read a table, and wait for nothing.
std::optional<Operands::Layout> Operands::ask_driver(void* kernel) const {
  for (const Query query : queries_) {
    if (query == nullptr) continue;
    Layout layout;
    std::size_t offset = 0;
    std::size_t size = 0;
    CUresult result = CUDA_SUCCESS;
    while ((result = query(kernel, layout.size(), &offset, &size)) == CUDA_SUCCESS)
      layout.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)});
    // That is the answer past the last parameter. A handle of the other kind gets another.
    if (result == CUDA_ERROR_INVALID_VALUE) return layout;
  }
  return std::nullopt;
}

bool Operands::scan(const KernelArguments& arguments, const char* name, OperandCache& cache) const {
  Fingerprint kernel;
  kernel.add(arguments.kernel);
  kernel.add(name);
  kernel.add(unloads_.load(std::memory_order_relaxed));
  auto known = cache.layouts.find(kernel.value());
  if (known == cache.layouts.end()) {
    if (cache.layouts.size() == kMostRemembered) cache.layouts.clear();
    known = cache.layouts.emplace(kernel.value(), ask_driver(arguments.kernel)).first;
  }
  const std::optional<Layout>& layout = known->second;
  if (!layout) return false;
  const std::span<const char> packed =
      arguments.parameters == nullptr ? packed_arguments(arguments.extra) : std::span<const char>();
  for (Int index = 0; index < std::ssize(*layout); ++index) {
    const auto [offset, size] = (*layout)[index];
    if (size < kWord) continue;
    if (arguments.parameters == nullptr && offset + kWord > packed.size()) return false;
    // NCCL passes only as much of its one struct as it has filled.
    const std::size_t given = arguments.parameters != nullptr
                                  ? size
                                  : std::min<std::size_t>(size, packed.size() - offset);
    const char* bytes = arguments.parameters != nullptr
                            ? static_cast<const char*>(arguments.parameters[index])
                            : &packed[offset];
    for (std::size_t at = 0; at + kWord <= given; at += kWord) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + at, kWord);
      const bool high = word >= kLowestAddress && word < kHighestAddress;
      if (!high && size != kWord) continue;  // as most words of a struct are
      const bool held = memory_.may_hold(word);
      // Of an argument that is only perhaps a pointer, no more than that is kept.
      if (!held && (size != kWord || !high)) continue;
      cache.rows.push_back({.role = size == kWord ? Role::kArgument : Role::kMember,
                            .address = held && high ? static_cast<Int>(word) : 0,
                            .parameter = index,
                            .offset = static_cast<Int>(at)});
    }
  }
  return true;
}

std::uint32_t Operands::number(std::uint32_t window, ThreadLog& log) {
  OperandCache& cache = log.operand_cache();
  Fingerprint set;
  set.add(window);  // each has a file of its own
  for (const OperandRow& row : cache.rows) {
    set.add(row.address);
    set.add(row.bytes << 3 ^ row.parameter << 3 ^ row.offset << 32 ^ static_cast<Int>(row.role));
  }
  if (const auto known = cache.sets.find(set.value()); known != cache.sets.end())
    return known->second;
  const std::uint32_t fresh = ++last_number_;
  for (OperandRow& row : cache.rows) row.operands = fresh;
  if (!log.add(cache.rows)) return 0;
  if (cache.sets.size() == kMostRemembered) cache.sets.clear();
  return cache.sets[set.value()] = fresh;
}

std::uint32_t Operands::read(const MemoryReaders& readers, const void* parameters, const char* name,
                             std::uint32_t window, ThreadLog& log) {
  OperandCache& cache = log.operand_cache();
  cache.rows.clear();
  const KernelArguments arguments =
      readers.launched != nullptr ? readers.launched(parameters) : KernelArguments();
  if (arguments.kernel != nullptr) {
    if (!scan(arguments, name, cache)) return 0;
    if (cache.rows.empty()) return kNoAddresses;
  } else if (readers.ends != nullptr) {
    readers.ends(parameters, cache.rows);
  }
  return cache.rows.empty() ? 0 : number(window, log);
}

}  // namespace streamcheck::injection
