#include "injection/activity/activity_decoder.h"

#include <string_view>
#include <utility>

#include "base/text.h"
#include "injection/activity/pcie_link.h"
#include "injection/log/process_facts.h"
#include "trace/cuda/cuda_api.h"
#include "trace/cuda/demangle.h"

namespace streamcheck::injection {
namespace {

// Forgetting shapes only costs repeated rows, and bounds memory when every launch has a new grid.
constexpr Int kShapesRemembered = 50'000;

template <class Record>
const Record& as(const CUpti_Activity& record) {
  return reinterpret_cast<const Record&>(record);
}

bool is_work(CUpti_ActivityKind kind) {
  return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == CUPTI_ACTIVITY_KIND_MEMCPY ||
         kind == CUPTI_ACTIVITY_KIND_MEMCPY2 || kind == CUPTI_ACTIVITY_KIND_MEMSET ||
         kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
}

OverheadKind overhead_kind(std::uint32_t cupti_kind) {
  // By number, since older headers lack the later names.
  constexpr int kShift = 16;
  switch (cupti_kind) {
    case 1: return OverheadKind::kCompile;
    case 1 << kShift:  // buffer flush
    case 2 << kShift:  // instrumentation
    case 3 << kShift:  // resources
    case 7 << kShift:  // buffer request
      return OverheadKind::kRecorder;
    case 4 << kShift: return OverheadKind::kModuleLoad;
    case 5 << kShift: return OverheadKind::kFunctionLoad;
    case 6 << kShift: return OverheadKind::kQueueFull;
    default: return OverheadKind::kUnknown;
  }
}

const char* name_or(const char* name, const char* otherwise) {
  return name != nullptr && !cupti_has_stopped ? name : otherwise;
}

std::string uuid_text(const CUuuid& uuid) {
  std::string text =
      to_hex({reinterpret_cast<const unsigned char*>(uuid.bytes), sizeof uuid.bytes});
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, 1, '-');
  return text;
}

void note_device(const CUpti_ActivityDevice4& device) {
  const std::string uuid = uuid_text(device.uuid);
  remember_device(DeviceRow{.device = device.id,
                            .name = name_or(device.name, ""),
                            .uuid = device.isMigEnabled != 0 ? uuid_text(device.migUuid) : uuid,
                            .compute_major = device.computeCapabilityMajor,
                            .compute_minor = device.computeCapabilityMinor,
                            .sms = device.numMultiprocessors,
                            .warps_per_sm = device.maxWarpsPerMultiprocessor,
                            .blocks_per_sm = device.maxBlocksPerMultiprocessor,
                            .registers_per_sm = device.maxRegistersPerMultiprocessor,
                            .shared_bytes_per_sm = device.maxSharedMemoryPerMultiprocessor,
                            .copy_engines = device.numMemcpyEngines,
                            .link_bytes_per_second = pcie_bytes_per_second(uuid)});
}

template <class Record>
void fill_copy(const Record& record, CopyRow& row) {
  row.bytes = static_cast<Int>(record.bytes);
  row.direction = direction_from_cupti(record.copyKind);
  row.source = memory_from_cupti(record.srcKind);
  row.destination = memory_from_cupti(record.dstKind);
}

}  // namespace

void ActivityDecoder::write(FilledBuffers filled, bool last) {
  Int unreadable = 0;
  Int untimed = 0;
  for (const FilledBuffer& buffer : filled.buffers) {
    const std::set<std::size_t> taken = held_.release(buffer.serial);
    const bool whole = for_each_record(
        cupti_, buffer.data.get(), buffer.size(), [&](const CUpti_Activity& record) {
          if (taken.contains(offset_of(record, buffer.data.get()))) return;
          if (!write_record(record) && is_work(record.kind) && !edges_.span().closed) ++untimed;
        });
    unreadable += whole ? 0 : 1;
  }
  for (HeldCopy& copy : filled.overdue) {
    held_.look_at(cupti_, std::move(copy),
                  [&](const CUpti_Activity& record) { return write_record(record); });
  }
  if (last || !filled.buffers.empty()) calls_.settle(last);
  for (const auto& [what, count] :
       {std::pair{"GPU records that CUPTI dropped", filled.dropped_by_cupti},
        std::pair{"GPU records dropped because the writer fell behind", filled.dropped_by_us},
        std::pair{"GPU operations that CUPTI gave no times for", untimed},
        std::pair{"buffers that ended in an invalid record", unreadable}}) {
    if (count > 0) writer_.add(LossRow{.what = what, .count = count});
  }
}

bool ActivityDecoder::write_record(const CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return write_work<KernelRow>(
          as<CUpti_ActivityKernel9>(record),
          [&](const auto& kernel, KernelRow& row) { row.shape = shape_of(kernel); });
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return write_work<KernelRow>(
          as<CUpti_ActivityGraphTrace>(record),
          [&](const auto& /*graph*/, KernelRow& row) { row.shape = shape_of_graphs(); });
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return write_work<CopyRow>(as<CUpti_ActivityMemcpy5>(record),
                                 fill_copy<CUpti_ActivityMemcpy5>);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return write_work<CopyRow>(as<CUpti_ActivityMemcpyPtoP4>(record),
                                 fill_copy<CUpti_ActivityMemcpyPtoP4>);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return write_work<MemsetRow>(
          as<CUpti_ActivityMemset4>(record),
          [](const auto& memset, MemsetRow& row) { row.bytes = static_cast<Int>(memset.bytes); });
    case CUPTI_ACTIVITY_KIND_STREAM: {
      const auto& stream = as<CUpti_ActivityStream>(record);
      writer_.add(StreamRow{.context = stream.contextId,
                            .stream = stream.streamId,
                            .kind = stream_from_cupti(stream.flag),
                            .priority = static_cast<std::int32_t>(stream.priority)});
      break;
    }
    case CUPTI_ACTIVITY_KIND_CONTEXT: write_context(as<CUpti_ActivityContext>(record)); break;
    case CUPTI_ACTIVITY_KIND_DEVICE: note_device(as<CUpti_ActivityDevice4>(record)); break;
    case CUPTI_ACTIVITY_KIND_OVERHEAD: return write_overhead(as<CUpti_ActivityOverhead>(record));
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return write_migration(as<CUpti_ActivityUnifiedMemoryCounter2>(record));
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: return calls_.add(as<CUpti_ActivityAPI>(record));
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: {
      const auto& sync = as<CUpti_ActivitySynchronization>(record);
      calls_.add_target(sync.correlationId, sync.contextId, sync.streamId, sync.cudaEventId);
      break;
    }
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT: {
      const auto& event = as<CUpti_ActivityCudaEvent>(record);
      calls_.add_target(event.correlationId, event.contextId, event.streamId, event.eventId);
      break;
    }
    default: break;  // turned on by someone else in the process
  }
  return true;
}

template <class Row, class Record, class Fill>
bool ActivityDecoder::write_work(const Record& record, Fill fill) {
  if (record.start == 0 || record.end < record.start) return false;
  Row row;
  row.correlation = record.correlationId;
  row.start = clock_(static_cast<Ns>(record.start));
  row.duration = clock_.length(static_cast<Ns>(record.start), static_cast<Ns>(record.end));
  row.device = record.deviceId;
  row.context = record.contextId;
  row.stream = record.streamId;
  if constexpr (requires { record.channelID; }) {
    row.channel = Int{record.channelID};
    if (record.graphNodeId != 0) row.graph_node = static_cast<Int>(record.graphNodeId);
  }
  fill(record, row);
  edges_.add(row);
  return true;
}

Int ActivityDecoder::shape_of(const CUpti_ActivityKernel9& kernel) {
  const char* mangled = name_or(kernel.name, "(unnamed)");
  const Geometry geometry{kernel.gridX,
                          kernel.gridY,
                          kernel.gridZ,
                          kernel.blockX,
                          kernel.blockY,
                          kernel.blockZ,
                          kernel.registersPerThread,
                          Int{kernel.staticSharedMemory} + kernel.dynamicSharedMemory,
                          static_cast<Int>(kernel.localMemoryTotal_v2)};
  if (const auto named = shapes_.find(std::string_view(mangled)); named != shapes_.end()) {
    if (const auto known = named->second.find(geometry); known != named->second.end()) {
      return known->second;
    }
  }
  if (shape_count_ % kShapesRemembered == 0) shapes_.clear();
  const Int shape = shapes_[mangled][geometry] = shape_count_++;
  const std::string name = demangle(mangled);
  std::apply([&](auto... values) { writer_.add(ShapeRow{0, shape, name, values...}); }, geometry);
  return shape;
}

Int ActivityDecoder::shape_of_graphs() {
  if (!graph_shape_) {
    graph_shape_ = shape_count_++;
    writer_.add(ShapeRow{.shape = *graph_shape_, .name = kWholeGraph});
  }
  return *graph_shape_;
}

void ActivityDecoder::write_context(const CUpti_ActivityContext& context) {
  writer_.add(StreamRow{
      .context = context.contextId, .stream = context.nullStreamId, .kind = StreamKind::kLegacy});
  if (context.computeApiKind == CUPTI_ACTIVITY_COMPUTE_API_CUDA_MPS)
    remember_feature(Feature::kMps);
#if CUPTI_API_VERSION >= 22
  if (cupti_.version >= kCupti12Point4 &&
      reinterpret_cast<const CUpti_ActivityContext2&>(context).isGreenContext != 0)
    remember_feature(Feature::kGreenContexts);
#endif
}

bool ActivityDecoder::write_migration(const CUpti_ActivityUnifiedMemoryCounter2& counter) {
  if (counter.start == 0 || counter.end < counter.start) return false;
  const bool up =
      counter.counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
  const bool down =
      counter.counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
  const Ns start = clock_(static_cast<Ns>(counter.start));
  // The program asked for a prefetch, so that is no fault.
  if ((!up && !down) || counter.flags == CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER ||
      edges_.span().opens_after(start) || edges_.span().closes_before(start))
    return true;
  writer_.add(MigrationRow{
      .start = start,
      .duration = clock_.length(static_cast<Ns>(counter.start), static_cast<Ns>(counter.end)),
      .bytes = static_cast<Int>(counter.value),
      .direction = up ? Direction::kUpload : Direction::kDownload});
  return true;
}

bool ActivityDecoder::write_overhead(const CUpti_ActivityOverhead& overhead) {
  if (overhead.start == 0 || overhead.end < overhead.start) return false;
  const Ns start = clock_(static_cast<Ns>(overhead.start));
  if (edges_.span().opens_after(start) || edges_.span().closes_before(start)) return true;
  const bool of_thread = overhead.objectKind == CUPTI_ACTIVITY_OBJECT_THREAD;
  writer_.add(OverheadRow{
      .thread = of_thread ? overhead.objectId.pt.threadId : 0,
      .start = start,
      .duration = clock_.length(static_cast<Ns>(overhead.start), static_cast<Ns>(overhead.end)),
      .kind = overhead_kind(overhead.overheadKind)});
  return true;
}

}  // namespace streamcheck::injection
