// One rank of a job, which tells NVTX what NCCL does. Only the stand-in can run it.

// The version of the extension that NCCL is built with.
#define NVTX_EXT_PAYLOAD_COMPATID 0x0103

#include <nvtx3/nvToolsExt.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <chrono>
#include <cstddef>
#include <thread>

#include "tests/programs/gpu.h"
#include "tests/programs/scenes.h"

#ifdef NVTX3EXT_CBID_nvtxRangePushPayload

namespace {

using namespace std::chrono_literals;

long variable(const char* name, const char* other) {
  const char* value = std::getenv(name);
  if (value == nullptr) value = std::getenv(other);
  return value != nullptr ? std::strtol(value, nullptr, 10) : 0;
}

class Nccl {
 public:
  Nccl(int rank, int ranks) {
    check(cuModuleGetFunction(&kernel, nullptr, "ncclDevKernel_AllReduce_Sum_f32_RING_LL"));
    const Payload made{kCommunicator, 0, ranks, rank};
    const nvtxPayloadData_t data{schema("No. of ranks", "Rank"), sizeof made, &made};
    push("ncclCommInitRank", nullptr);
    nvtxRangePopPayload(domain_, &data, 1);
  }

  void call(const char* name, std::size_t bytes, int peer = -1) const {
    const Payload payload{kCommunicator, bytes, peer, 0};
    const nvtxPayloadData_t data{peer < 0 ? collective_ : pair_, sizeof payload, &payload};
    push(name, &data);
    nvtxDomainRangePop(domain_);
  }

  CUfunction kernel = nullptr;

 private:
  static constexpr std::uint64_t kCommunicator = 0xfedcba9876543210;
  struct Payload {
    std::uint64_t communicator;
    std::size_t bytes;
    int first;
    int second;
  };

  std::uint64_t schema(const char* first, const char* second) const {
    std::array<nvtxPayloadSchemaEntry_t, 4> entries{};
    std::size_t count = 0;
    const auto add = [&](std::uint64_t type, const char* name, std::size_t offset) {
      nvtxPayloadSchemaEntry_t& entry = entries.at(count++);
      entry.type = type;
      entry.name = name;
      entry.offset = offset;
    };
    add(NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID", 0);
    add(NVTX_PAYLOAD_ENTRY_TYPE_SIZE, "Message size [bytes]", offsetof(Payload, bytes));
    add(NVTX_PAYLOAD_ENTRY_TYPE_INT, first, offsetof(Payload, first));
    add(NVTX_PAYLOAD_ENTRY_TYPE_INT, second, offsetof(Payload, second));
    nvtxPayloadSchemaAttr_t described{};
    described.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                          NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                          NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
    described.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
    described.entries = entries.data();
    described.numEntries = count;
    return nvtxPayloadSchemaRegister(domain_, &described);
  }

  void push(const char* name, const nvtxPayloadData_t* data) const {
    nvtxEventAttributes_t event{};
    event.version = NVTX_VERSION;
    event.size = sizeof event;
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = name;
    event.payloadType = data != nullptr ? NVTX_PAYLOAD_TYPE_EXT : 0;
    event.reserved0 = 1;
    event.payload.ullValue = reinterpret_cast<std::uintptr_t>(data);
    nvtxDomainRangePushEx(domain_, &event);
  }

  nvtxDomainHandle_t domain_ = nvtxDomainCreateA("NCCL");
  std::uint64_t collective_ = schema("Root", "Reduction operation");
  std::uint64_t pair_ = schema("Peer rank", "Context ID");
};

}  // namespace

// The ranks cannot talk, so each all-reduce ends at a time that they all know: a whole number of
// steps after `begin`, which is in milliseconds since 1970. Rank 1 sleeps for most of each step.
void one_rank(long begin) {
  const long rank = variable("RANK", "OMPI_COMM_WORLD_RANK");
  const Gpu gpu;
  const Nccl nccl(static_cast<int>(rank),
                  static_cast<int>(variable("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE")));
  CUstream stream = Gpu::stream();
  std::chrono::system_clock::time_point end{std::chrono::milliseconds(begin)};
  std::this_thread::sleep_until(end);
  for (int step = 0; step < 12; ++step) {
    end += 100ms;
    if (rank == 1) std::this_thread::sleep_until(end - 30ms);  // <- late
    LAUNCH(gpu.spin, stream, 10'000);
    check(cuStreamSynchronize(stream));
    nccl.call("ncclAllReduce", 4096);
    const auto left = (end - std::chrono::system_clock::now()) / 1us;
    LAUNCH(nccl.kernel, stream, static_cast<std::uint32_t>(std::max(1L, left)));
    check(cuStreamSynchronize(stream));
  }
  for (const int peer : {2, 3, 2}) nccl.call("ncclSend", 16, peer);
  nccl.call("ncclRecv", 32, 2);
  LAUNCH(nccl.kernel, stream, 1);
  check(cuStreamSynchronize(stream));
  say("payloads");
}

#else

void one_rank(long /*begin*/) {}

#endif
