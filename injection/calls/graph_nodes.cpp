#include "injection/calls/graph_nodes.h"

#include <algorithm>

namespace streamcheck::injection {
namespace {

const CUpti_GraphData* details_in(const void* data) {
  return static_cast<const CUpti_GraphData*>(
      static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor);
}

}  // namespace

void GraphNodes::note_made(const void* data) {
  const CUpti_GraphData* graph = details_in(data);
  made_ = graph != nullptr ? graph->node : nullptr;
  recent_ = {Known{.node = made_}, recent_.front()};
}

void GraphNodes::note_link(const Cupti& cupti, CUpti_CallbackId id, const void* data,
                           ThreadLog& log) {
  const CUpti_GraphData* graph = details_in(data);
  if (graph == nullptr) return;
  const bool cloned = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
  if (cloned) recent_ = {};  // a copy may get its id only now
  const std::optional<Int> node = id_of(cupti, graph->node);
  const std::optional<Int> other = id_of(cupti, cloned ? graph->originalNode : graph->dependency);
  if (!node || !other) return;
  if (cloned) {
    log.add(GraphCloneRow{.node = *node, .original = *other});
  } else {
    log.add(GraphEdgeRow{.earlier = *other, .later = *node});
  }
}

std::optional<Int> GraphNodes::id_of(const Cupti& cupti, CUgraphNode node) {
  auto* const known = std::ranges::find(recent_, node, &Known::node);
  if (known != recent_.end() && known->id) return known->id;
  std::uint64_t id = 0;
  if (cupti.get_graph_node_id(node, &id) != CUPTI_SUCCESS) return std::nullopt;
  if (known != recent_.end()) known->id = static_cast<Int>(id);
  return static_cast<Int>(id);
}

}  // namespace streamcheck::injection
