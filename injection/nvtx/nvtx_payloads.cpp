// NVTX's payloads: structs of the program's own, with a schema that it registers. A range that has
// only a payload is named after that. No value is kept, but for what NCCL says of its calls.

#include "injection/nvtx/nvtx.h"

#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtPayload.h>
#endif

// Toolkits older than the extension's second interface build a recorder without it.
#ifdef NVTX3EXT_CBID_nvtxRangePushPayload

#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/system.h"
#include "frameworks/library.h"
#include "injection/log/process_facts.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "injection/support/guarded.h"

namespace streamcheck::injection {
namespace {

// The field of a payload that is the range's name.
struct Message {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  // of text that lies in the payload itself; 0 for a pointer to it
};

struct Number {
  std::uint64_t offset = 0;
  bool is_int = false;  // otherwise it has 64 bits
};

struct Schema {
  std::string name;
  std::optional<Message> message;
  std::map<std::string, Number, std::less<>> numbers;  // only in NCCL's
};

struct Schemas {
  std::mutex mutex;
  std::map<std::pair<nvtxDomainHandle_t, std::uint64_t>, Schema> by_id;
  std::uint64_t next_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;
};

Schemas& schemas() {
  static Schemas* const instance = [] {
    pthread_atfork([] { schemas().mutex.lock(); }, [] { schemas().mutex.unlock(); },
                   [] { schemas().mutex.unlock(); });
    return new Schemas;
  }();
  return *instance;
}

// Now, since a child forked in the middle of making it would wait for that for ever.
[[maybe_unused]] const Schemas& made_at_load = schemas();

// Those with a known offset.
std::span<const nvtxPayloadSchemaEntry_t> entries_of(const nvtxPayloadSchemaAttr_t& schema) {
  if (schema.type != NVTX_PAYLOAD_SCHEMA_TYPE_STATIC || schema.entries == nullptr) return {};
  const bool counted = (schema.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) != 0;
  std::size_t count = 0;
  while ((counted ? count < schema.numEntries : schema.entries[count].type != 0) &&
         (count == 0 || schema.entries[count].offset != 0))
    ++count;
  return {schema.entries, count};
}

std::map<std::string, Number, std::less<>> find_numbers(const nvtxPayloadSchemaAttr_t& schema) {
  std::map<std::string, Number, std::less<>> numbers;
  for (const nvtxPayloadSchemaEntry_t& entry : entries_of(schema)) {
    const bool is_int = entry.type == NVTX_PAYLOAD_ENTRY_TYPE_INT;
    if (entry.name != nullptr && (is_int || entry.type == NVTX_PAYLOAD_ENTRY_TYPE_UINT64 ||
                                  entry.type == NVTX_PAYLOAD_ENTRY_TYPE_SIZE))
      numbers[entry.name] = {entry.offset, is_int};
  }
  return numbers;
}

MaybeInt read_number(const Schema& schema, std::string_view name, const nvtxPayloadData_t& data) {
  const auto found = schema.numbers.find(name);
  if (found == schema.numbers.end()) return {};
  const auto read = [&, offset = found->second.offset](auto value) -> MaybeInt {
    if (data.payload == nullptr || sizeof value > data.size || offset > data.size - sizeof value)
      return {};
    std::memcpy(&value, static_cast<const char*>(data.payload) + offset, sizeof value);
    return value;
  };
  return found->second.is_int ? read(int{}) : read(Int{});
}

// A communicator's id comes as the range that makes it ends, and again when it is destroyed.
void note_nccl(nvtxDomainHandle_t domain, std::string_view name, const nvtxPayloadData_t& data) {
  std::unique_lock lock(schemas().mutex);
  const auto schema = schemas().by_id.find({domain, data.schemaId});
  if (schema == schemas().by_id.end()) return;
  const auto number = [&](std::string_view field) {
    return read_number(schema->second, field, data);
  };
  using namespace nccl_payload;
  CollectiveRow call{.thread = syscall(SYS_gettid),
                     .start = wall_clock(),
                     .kind = collective_named(name),
                     .bytes = number(kBytes).value_or(number(kOlderBytes).value_or(0)),
                     .peer = number(kPeer),
                     .communicator = number(kCommunicator)};
  const MaybeInt ranks = number(kRanks);
  const MaybeInt rank = number(kRank);
  lock.unlock();
  if (call.communicator.value_or(0) != 0 && ranks && rank)
    remember_communicator({0, *call.communicator, *ranks, *rank});
  if (call.kind == CollectiveKind::kUnknown) return;
  number_collective(call);
  if (ThreadLog* log = keeps_nvtx_ranges() ? ThreadLog::current() : nullptr) log->add(call);
}

// None for a layout that leaves any doubt about where the text is: a wrong pointer would crash.
std::optional<Message> find_message(const nvtxPayloadSchemaAttr_t& schema) {
  for (const nvtxPayloadSchemaEntry_t& entry : entries_of(schema)) {
    if ((entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE) == 0) continue;
    const std::uint64_t layout =
        entry.flags &
        ~std::uint64_t{NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_HIDE |
                       NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY};
    if (entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE && layout == 0)
      return Message{.offset = entry.offset};
    if (entry.type != NVTX_PAYLOAD_ENTRY_TYPE_CSTRING &&
        entry.type != NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8)
      return {};
    if (entry.arrayOrUnionDetail == 0 && (layout == 0 || layout == NVTX_PAYLOAD_ENTRY_FLAG_POINTER))
      return Message{.offset = entry.offset};
    if (entry.arrayOrUnionDetail > 0 && layout == 0)
      return Message{.offset = entry.offset, .length = entry.arrayOrUnionDetail};
  }
  return {};
}

std::string read_message(const Message& message, const nvtxPayloadData_t& data) {
  const std::uint64_t size = message.length > 0 ? message.length : sizeof(const char*);
  if (data.payload == nullptr || size > data.size || message.offset > data.size - size) return {};
  const char* field = static_cast<const char*>(data.payload) + message.offset;
  if (message.length > 0) return {field, strnlen(field, message.length)};
  const char* text = nullptr;
  std::memcpy(static_cast<void*>(&text), field, sizeof text);
  return text != nullptr ? text : "";
}

std::string name_of(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads,
                    std::size_t count) {
  std::string name;
  const std::scoped_lock lock(schemas().mutex);
  for (const nvtxPayloadData_t& data : std::span(payloads, payloads != nullptr ? count : 0)) {
    const auto schema = schemas().by_id.find({domain, data.schemaId});
    if (schema == schemas().by_id.end()) continue;
    if (const std::optional<Message>& message = schema->second.message) {
      if (std::string text = read_message(*message, data); !text.empty()) return text;
    }
    if (name.empty()) name = schema->second.name;
  }
  return name.empty() ? "(payload)" : name;
}

bool is_nccl(nvtxDomainHandle_t domain) {
  return domain != nullptr && reinterpret_cast<NvtxDomain>(domain) == nccl_payload::kDomain;
}

std::uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t* schema) {
  if (schema == nullptr) return 0;
  return guarded_or<std::uint64_t>(0, [&] {
    const auto has = [&](std::uint64_t field) { return (schema->fieldMask & field) != 0; };
    const bool named = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) && schema->name != nullptr;
    const std::scoped_lock lock(schemas().mutex);
    const std::uint64_t id = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) && schema->schemaId != 0
                                 ? schema->schemaId
                                 : schemas().next_id++;
    Schema& known = schemas().by_id[{domain, id}];
    known = {named ? schema->name : "", find_message(*schema), {}};
    if (is_nccl(domain)) known.numbers = find_numbers(*schema);
    return id;
  });
}

int push(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads, std::size_t count) {
  return guarded_or(0, [&] {
    return push_range(reinterpret_cast<NvtxDomain>(domain), name_of(domain, payloads, count));
  });
}

int pop(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads, std::size_t count) {
  return guarded_or(-1, [&] {
    if (payloads != nullptr && count > 0 && is_nccl(domain)) note_nccl(domain, {}, *payloads);
    return pop_range(reinterpret_cast<NvtxDomain>(domain));
  });
}

nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxPayloadData_t* payloads,
                    std::size_t count) {
  return guarded_or<nvtxRangeId_t>(0, [&] {
    return start_range(reinterpret_cast<NvtxDomain>(domain), name_of(domain, payloads, count));
  });
}

void end(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id, const nvtxPayloadData_t* /*payloads*/,
         std::size_t /*count*/) {
  guarded([&] { end_range(id); });
}

std::uint8_t is_enabled(nvtxDomainHandle_t /*domain*/) { return 1; }

}  // namespace

void note_nccl_range(const char* domain, std::string_view name, const void* attributes) {
  const auto& event = *static_cast<const nvtxEventAttributes_t*>(attributes);
  if (event.payloadType != NVTX_PAYLOAD_TYPE_EXT || event.payload.ullValue == 0) return;
  note_nccl(reinterpret_cast<nvtxDomainHandle_t>(const_cast<char*>(domain)), name,
            *std::bit_cast<const nvtxPayloadData_t*>(event.payload.ullValue));
}

bool install_nvtx_payload_handlers(void* module) {
  // NCCL has a copy of the headers of this version, which agree with ours in all that is used here.
  constexpr std::uint16_t kOfNccl = 0x0103;
  const auto& info = *static_cast<const nvtxExtModuleInfo_t*>(module);
  if (info.moduleId != NVTX_EXT_PAYLOAD_MODULEID ||
      (info.compatId != NVTX_EXT_PAYLOAD_COMPATID && info.compatId != kOfNccl) ||
      info.segmentsCount == 0)
    return false;
  const auto set = [&](std::size_t slot, auto* function) {
    if (slot < info.segments->slotCount)
      info.segments->functionSlots[slot] = reinterpret_cast<std::intptr_t>(function);
  };
  set(NVTX3EXT_CBID_nvtxPayloadSchemaRegister, &register_schema);
  set(NVTX3EXT_CBID_nvtxRangePushPayload, &push);
  set(NVTX3EXT_CBID_nvtxRangePopPayload, &pop);
  set(NVTX3EXT_CBID_nvtxRangeStartPayload, &start);
  set(NVTX3EXT_CBID_nvtxRangeEndPayload, &end);
  set(NVTX3EXT_CBID_nvtxDomainIsEnabled, &is_enabled);
  return true;
}

}  // namespace streamcheck::injection

#else

void streamcheck::injection::note_nccl_range(const char* /*domain*/, std::string_view /*name*/,
                                             const void* /*attributes*/) {}
bool streamcheck::injection::install_nvtx_payload_handlers(void* /*module*/) { return false; }

#endif
