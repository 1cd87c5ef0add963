#include "injection/data/memory_arguments.h"

#include <cupti.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace streamcheck::injection {
namespace {

template <class Pointer>
Int address_of(Pointer pointer) {
  return std::bit_cast<Int>(pointer);
}

template <class Parameters, MemoryKind kMemory>
AllocationRow allocated(const void* parameters) {
  const auto& given = *static_cast<const Parameters*>(parameters);
  AllocationRow row{.memory = kMemory};
  if constexpr (requires { given.dptr; }) row.address = address_of(*given.dptr);
  if constexpr (requires { given.pp; }) row.address = address_of(*given.pp);
  if constexpr (requires { given.p; }) row.address = address_of(given.p);
  if constexpr (requires { given.ptr; }) row.address = address_of(given.ptr);
  if constexpr (requires { given.bytesize; }) row.bytes = static_cast<Int>(given.bytesize);
  if constexpr (requires { given.size; }) row.bytes = static_cast<Int>(given.size);
  if constexpr (requires { given.pPitch; })
    row.bytes = static_cast<Int>(*given.pPitch * given.Height);
  return row;
}

// Another process's memory. The call does not say how much, so this is its first granule.
AllocationRow opened(const void* parameters) {
  const auto& given = *static_cast<const cuIpcOpenMemHandle_v2_params*>(parameters);
  return {
      .address = address_of(*given.pdptr), .bytes = Int{2} << 20, .memory = MemoryKind::kDevice};
}

template <class Parameters>
AllocationRow released(const void* parameters) {
  const auto& given = *static_cast<const Parameters*>(parameters);
  AllocationRow row{.bytes = 1};
  if constexpr (requires { given.dptr; }) row.address = address_of(given.dptr);
  if constexpr (requires { given.p; }) row.address = address_of(given.p);
  if constexpr (requires { given.ptr; }) row.address = address_of(given.ptr);
  if constexpr (requires { given.size; }) row.bytes = static_cast<Int>(given.size);
  return row;
}

template <class Pointer>
void add(OperandRows& rows, Role role, Pointer pointer, std::size_t bytes,
         std::size_t skipped = 0) {
  rows.push_back({.role = role,
                  .address = address_of(pointer) + static_cast<Int>(skipped),
                  .bytes = static_cast<Int>(bytes)});
}

template <class Parameters>
void copied(const void* parameters, OperandRows& rows) {
  using enum Role;
  const auto& given = *static_cast<const Parameters*>(parameters);
  if constexpr (requires { given.src; }) add(rows, kSource, given.src, given.ByteCount);
  if constexpr (requires { given.srcHost; }) add(rows, kSource, given.srcHost, given.ByteCount);
  if constexpr (requires { given.srcDevice; }) add(rows, kSource, given.srcDevice, given.ByteCount);
  if constexpr (requires { given.dst; }) add(rows, kDestination, given.dst, given.ByteCount);
  if constexpr (requires { given.dstHost; })
    add(rows, kDestination, given.dstHost, given.ByteCount);
  if constexpr (requires { given.dstDevice; })
    add(rows, kDestination, given.dstDevice, given.ByteCount);
}

// From the first byte of the first row to the last of the last.
std::size_t span_of(std::size_t width, std::size_t rows, std::size_t pitch) {
  return rows == 0 ? 0 : (rows - 1) * pitch + width;
}

template <class Copy>
void add_strided(const Copy& copy, OperandRows& rows) {
  std::array<std::size_t, 2> first_row{copy.srcY, copy.dstY};
  std::array<std::size_t, 2> count{copy.Height, copy.Height};
  if constexpr (requires { copy.Depth; }) {
    const std::size_t more = std::max<std::size_t>(copy.Depth, 1) - 1;
    first_row = {copy.srcY + copy.srcZ * copy.srcHeight, copy.dstY + copy.dstZ * copy.dstHeight};
    count = {copy.Height + more * copy.srcHeight, copy.Height + more * copy.dstHeight};
  }
  if (copy.srcMemoryType != CU_MEMORYTYPE_ARRAY) {
    add(rows, Role::kSource,
        copy.srcMemoryType == CU_MEMORYTYPE_HOST ? address_of(copy.srcHost)
                                                 : address_of(copy.srcDevice),
        span_of(copy.WidthInBytes, count[0], copy.srcPitch),
        first_row[0] * copy.srcPitch + copy.srcXInBytes);
  }
  if (copy.dstMemoryType != CU_MEMORYTYPE_ARRAY) {
    add(rows, Role::kDestination,
        copy.dstMemoryType == CU_MEMORYTYPE_HOST ? address_of(copy.dstHost)
                                                 : address_of(copy.dstDevice),
        span_of(copy.WidthInBytes, count[1], copy.dstPitch),
        first_row[1] * copy.dstPitch + copy.dstXInBytes);
  }
}

template <class Parameters>
void strided(const void* parameters, OperandRows& rows) {
  add_strided(*static_cast<const Parameters*>(parameters)->pCopy, rows);
}

// How both versions begin. Older headers have neither.
struct BatchParameters {
  const CUdeviceptr* destinations;
  const CUdeviceptr* sources;
  const std::size_t* sizes;
  std::size_t count;
};

void batched(const void* parameters, OperandRows& rows) {
  const auto& given = *static_cast<const BatchParameters*>(parameters);
  for (std::size_t i = 0; i < given.count; ++i) {
    add(rows, Role::kSource, given.sources[i], given.sizes[i]);
    add(rows, Role::kDestination, given.destinations[i], given.sizes[i]);
  }
}

template <class Parameters>
void filled(const void* parameters, OperandRows& rows) {
  const auto& given = *static_cast<const Parameters*>(parameters);
  std::size_t element = 1;
  if constexpr (requires { given.us; }) element = sizeof given.us;
  if constexpr (requires { given.ui; }) element = sizeof given.ui;
  if constexpr (requires { given.N; }) {
    add(rows, Role::kDestination, given.dstDevice, given.N * element);
  } else {
    add(rows, Role::kDestination, given.dstDevice,
        span_of(given.Width * element, given.Height, given.dstPitch));
  }
}

template <class Fill>
void add_fill(const Fill& fill, OperandRows& rows) {
  add(rows, Role::kDestination, fill.dst,
      span_of(fill.width * fill.elementSize, fill.height, fill.pitch));
}

void copy_node(const void* parameters, OperandRows& rows) {
  add_strided(*static_cast<const cuGraphAddMemcpyNode_params*>(parameters)->copyParams, rows);
}

void fill_node(const void* parameters, OperandRows& rows) {
  add_fill(*static_cast<const cuGraphAddMemsetNode_params*>(parameters)->memsetParams, rows);
}

template <class Parameters>
KernelArguments launched(const void* parameters) {
  const auto& given = *static_cast<const Parameters*>(parameters);
  KernelArguments arguments{given.f, given.kernelParams};
  if constexpr (requires { given.extra; }) arguments.extra = given.extra;
  return arguments;
}

template <class Node>
KernelArguments arguments_of(const Node& node) {
  return {node.func != nullptr ? static_cast<void*>(node.func) : node.kern, node.kernelParams,
          node.extra};
}

KernelArguments kernel_node(const void* parameters) {
  return arguments_of(*static_cast<const cuGraphAddKernelNode_v2_params*>(parameters)->nodeParams);
}

#if CUDA_VERSION >= 12030
template <class Parameters>
KernelArguments any_kernel_node(const void* parameters) {
  const CUgraphNodeParams& node = *static_cast<const Parameters*>(parameters)->nodeParams;
  return node.type == CU_GRAPH_NODE_TYPE_KERNEL ? arguments_of(node.kernel) : KernelArguments();
}

template <class Parameters>
void any_other_node(const void* parameters, OperandRows& rows) {
  const CUgraphNodeParams& node = *static_cast<const Parameters*>(parameters)->nodeParams;
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) add_strided(node.memcpy.copyParams, rows);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) add_fill(node.memset, rows);
}
#endif

// Every call that changes a node begins with it.
CUgraphNode changed_node(const void* parameters) {
  return static_cast<const cuGraphMemsetNodeSetParams_params*>(parameters)->hNode;
}

using Entry = std::pair<std::string_view, MemoryReaders>;

#define ALLOCATES(name, memory)                                          \
  Entry {                                                                \
    #name, { .allocated = allocated<name##_params, MemoryKind::memory> } \
  }
#define RELEASES(name)                             \
  Entry {                                          \
    #name, { .released = released<name##_params> } \
  }
#define COPY(name)                           \
  Entry {                                    \
    #name, { .ends = copied<name##_params> } \
  }
#define STRIDED(name)                         \
  Entry {                                     \
    #name, { .ends = strided<name##_params> } \
  }
#define FILL(name)                           \
  Entry {                                    \
    #name, { .ends = filled<name##_params> } \
  }
#define LAUNCHES(name)                             \
  Entry {                                          \
    #name, { .launched = launched<name##_params> } \
  }
#define ADDS_NODE(name)                                                                          \
  Entry {                                                                                        \
    #name, { .ends = any_other_node<name##_params>, .launched = any_kernel_node<name##_params> } \
  }

// A call's per-thread variant has the same parameters.
constexpr std::array kReaders{
    ALLOCATES(cuMemAlloc_v2, kDevice),
    ALLOCATES(cuMemAllocPitch_v2, kDevice),
    ALLOCATES(cuMemAllocAsync, kDevice),
    ALLOCATES(cuMemAllocFromPoolAsync, kDevice),
    ALLOCATES(cuMemMap, kDevice),
    ALLOCATES(cuMemAllocManaged, kManaged),
    ALLOCATES(cuMemAllocHost_v2, kPinned),
    ALLOCATES(cuMemHostAlloc, kPinned),
    ALLOCATES(cuMemHostRegister_v2, kPinned),
    Entry{"cuIpcOpenMemHandle_v2", {.allocated = opened}},
    RELEASES(cuMemFree_v2),
    RELEASES(cuMemFreeAsync),
    RELEASES(cuMemUnmap),
    RELEASES(cuMemFreeHost),
    RELEASES(cuMemHostUnregister),
    RELEASES(cuIpcCloseMemHandle),
    COPY(cuMemcpyHtoD_v2),
    COPY(cuMemcpyDtoH_v2),
    COPY(cuMemcpyDtoD_v2),
    COPY(cuMemcpyDtoA_v2),
    COPY(cuMemcpyAtoD_v2),
    COPY(cuMemcpyHtoA_v2),
    COPY(cuMemcpyAtoH_v2),
    COPY(cuMemcpyHtoAAsync_v2),
    COPY(cuMemcpyAtoHAsync_v2),
    COPY(cuMemcpyHtoDAsync_v2),
    COPY(cuMemcpyDtoHAsync_v2),
    COPY(cuMemcpyDtoDAsync_v2),
    COPY(cuMemcpy),
    COPY(cuMemcpyAsync),
    COPY(cuMemcpyPeer),
    COPY(cuMemcpyPeerAsync),
    STRIDED(cuMemcpy2D_v2),
    STRIDED(cuMemcpy2DUnaligned_v2),
    STRIDED(cuMemcpy2DAsync_v2),
    STRIDED(cuMemcpy3D_v2),
    STRIDED(cuMemcpy3DAsync_v2),
    STRIDED(cuMemcpy3DPeer),
    STRIDED(cuMemcpy3DPeerAsync),
    FILL(cuMemsetD8_v2),
    FILL(cuMemsetD8Async),
    FILL(cuMemsetD16_v2),
    FILL(cuMemsetD16Async),
    FILL(cuMemsetD32_v2),
    FILL(cuMemsetD32Async),
    FILL(cuMemsetD2D8_v2),
    FILL(cuMemsetD2D8Async),
    FILL(cuMemsetD2D16_v2),
    FILL(cuMemsetD2D16Async),
    FILL(cuMemsetD2D32_v2),
    FILL(cuMemsetD2D32Async),
    Entry{"cuMemcpyBatchAsync", {.ends = batched}},
    Entry{"cuMemcpyBatchAsync_v2", {.ends = batched}},
    LAUNCHES(cuLaunchKernel),
    LAUNCHES(cuLaunchKernelEx),
    LAUNCHES(cuLaunchCooperativeKernel),
    Entry{"cuGraphAddKernelNode_v2", {.launched = kernel_node}},
    Entry{"cuGraphAddMemcpyNode", {.ends = copy_node}},
    Entry{"cuGraphAddMemsetNode", {.ends = fill_node}},
#if CUDA_VERSION >= 12030
    ADDS_NODE(cuGraphAddNode),
    ADDS_NODE(cuGraphAddNode_v2),
#endif
    Entry{"cuGraphKernelNodeSetParams_v2", {.changed_node = changed_node}},
    Entry{"cuGraphMemcpyNodeSetParams", {.changed_node = changed_node}},
    Entry{"cuGraphMemsetNodeSetParams", {.changed_node = changed_node}},
    Entry{"cuGraphNodeSetParams", {.changed_node = changed_node}},
};

}  // namespace

MemoryReaders memory_readers(std::string_view name) {
  const auto* found = std::ranges::find(kReaders, name.substr(0, name.find("_pt")), &Entry::first);
  return found != kReaders.end() ? found->second : MemoryReaders();
}

}  // namespace streamcheck::injection
