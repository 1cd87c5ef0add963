#include "injection/calls/graph_nodes.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace streamcheck::injection {
namespace {

// A node that another thread makes may get a handle that this one remembers.
std::atomic<std::uint64_t> nodes_made{0};

const CUpti_GraphData* details_in(const void* data) {
  return static_cast<const CUpti_GraphData*>(
      static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor);
}

}  // namespace

void GraphNodes::note_made(const void* data) {
  const std::uint64_t before = nodes_made++;
  if (std::exchange(count_, before + 1) != before) recent_ = {};
  const CUpti_GraphData* graph = details_in(data);
  made_ = graph != nullptr ? graph->node : nullptr;
  recent_ = {Known{.node = made_}, recent_.front()};
}

void GraphNodes::note_link(const Cupti& cupti, CUpti_CallbackId id, const void* data,
                           ThreadLog& log) {
  const CUpti_GraphData* graph = details_in(data);
  if (graph == nullptr) return;
  const bool cloned = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
  // A copy may get its id only now, so this thread forgets what it knows, as the others do.
  if (cloned) ++nodes_made;
  const MaybeInt node = id_of(cupti, graph->node);
  const MaybeInt other = id_of(cupti, cloned ? graph->originalNode : graph->dependency);
  if (!node || !other) return;
  if (cloned) {
    log.add(GraphCloneRow{.node = *node, .original = *other});
  } else {
    log.add(GraphEdgeRow{.earlier = *other, .later = *node});
  }
}

MaybeInt GraphNodes::id_of(const Cupti& cupti, CUgraphNode node) {
  if (count_ != nodes_made) recent_ = {};
  auto* const known = std::ranges::find(recent_, node, &Known::node);
  if (known != recent_.end() && known->id) return known->id;
  std::uint64_t id = 0;
  if (cupti.get_graph_node_id(node, &id) != CUPTI_SUCCESS) return std::nullopt;
  if (known != recent_.end()) known->id = static_cast<Int>(id);
  return static_cast<Int>(id);
}

}  // namespace streamcheck::injection
