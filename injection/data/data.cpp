#include "injection/data/data.h"

#include "base/system.h"

namespace streamcheck::injection {
namespace {

// Hashing and watching take long, which must not count as the program's time.
template <class Work>
void as_overhead(ThreadLog& log, Work work) {
  const Ns start = wall_clock();
  work();
  // Most launches have nothing to hash or watch.
  if (const Ns took = wall_clock() - start; took >= kMicrosecond)
    log.add(OverheadRow{.start = start, .duration = took, .kind = OverheadKind::kRecorder});
}

}  // namespace

MemoryUse MemoryUse::of(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const bool flat_copy =
      has("Memcpy") && !has("2D") && !has("3D") && !has("Peer") && !has("Node") && !has("DtoD");
  return {memory_readers(name), flat_copy && !has("DtoH"), flat_copy && !has("HtoD")};
}

Data::Data(bool deep) {
  if (deep) host_.emplace(memory_);
}

void Data::open_window(ThreadLog& log) {
  log.add(SettingRow{.name = kAddressesSetting, .value = "1"});
  if (host_) {
    log.add(SettingRow{.name = kDataSetting, .value = "1"});
    host_->forget_all(nullptr);  // the new file would not say that they began
  }
  for (AllocationRow allocation : memory_.all()) {
    allocation.start = 0;
    log.add(allocation);
  }
}

void Data::releasing(const AllocationRow& range, ThreadLog* log) {
  const std::optional<AllocationRow> known = host_ ? memory_.find(range.address) : std::nullopt;
  memory_.remove(range.address, range.bytes);
  if (host_ && known && known->memory == MemoryKind::kPinned)
    host_->forget(known->address, known->bytes, log);
}

void Data::allocated(AllocationRow allocation, const CallRecord& call, ThreadLog* log) {
  allocation.start = call.start;
  if (call.stack != 0) allocation.stack = call.stack;
  // A context that was destroyed may have had these addresses.
  if (host_ && allocation.memory == MemoryKind::kPinned)
    host_->forget(allocation.address, allocation.bytes, log);
  memory_.add(allocation);
  if (log != nullptr) log->add(allocation);
}

void Data::losing_context(ThreadLog* log) {
  notice_unload();
  if (host_) host_->forget_all(log);
}

std::uint32_t Data::issued(const MemoryUse& use, const CUpti_CallbackData& call, bool captured,
                           std::uint32_t window, ThreadLog& log) {
  const std::uint32_t set =
      operands_.read(use.readers, call.functionParams, call.symbolName, window, log);
  if (host_ && set > kNoAddresses) {
    as_overhead(log, [&] {
      host_->issued({log.operand_cache().rows, call.correlationId, use.may_upload && !captured,
                     use.may_download && !captured},
                    log);
    });
  }
  return set;
}

void Data::waited(const CallRecord& call, ThreadLog& log) {
  if (host_)
    as_overhead(log, [&] { host_->waited(call.start + (call.end - call.start) / 2, log); });
}

}  // namespace streamcheck::injection
