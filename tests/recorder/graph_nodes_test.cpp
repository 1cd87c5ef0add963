#include "injection/calls/graph_nodes.h"

#include <gmock/gmock.h>

#include <utility>
#include <vector>

namespace streamcheck::injection {
namespace {

using Edge = std::pair<Int, Int>;

// A handle here is the address of its node's id.
using Node = std::uint64_t;

int questions = 0;

class GraphNodesTest : public testing::Test {
 protected:
  GraphNodesTest() {
    questions = 0;
    cupti_.get_graph_node_id = [](CUgraphNode node, std::uint64_t* id) {
      ++questions;
      *id = *reinterpret_cast<Node*>(node);
      return CUPTI_SUCCESS;
    };
  }

  static CUgraphNode handle(Node& node) { return reinterpret_cast<CUgraphNode>(&node); }

  // Returns the id of the node that the launch made.
  MaybeInt capture(Node& node, Node* after) {
    CUpti_GraphData graph{};
    graph.node = handle(node);
    CUpti_ResourceData data{};
    data.resourceDescriptor = &graph;
    nodes_.begin_call(/*is_launch=*/true);
    nodes_.note_made(&data);
    if (after != nullptr) {
      graph.dependency = handle(*after);
      nodes_.note_link(cupti_, CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED, &data,
                       *ThreadLog::current());
    }
    return nodes_.id_of(cupti_, nodes_.made());
  }

  static void make_on_another_thread(Node& node) {
    CUpti_GraphData graph{};
    graph.node = handle(node);
    CUpti_ResourceData data{};
    data.resourceDescriptor = &graph;
    GraphNodes().note_made(&data);
  }

  void end_capture() { nodes_.begin_call(/*is_launch=*/false); }

  static std::vector<Edge> logged_edges() {
    std::vector<Edge> edges;
    for (const Batch& batch : ThreadLog::drain_all(/*last=*/true)) {
      for (const Note& note : batch.notes)
        edges.emplace_back(std::get<GraphEdgeRow>(note).earlier,
                           std::get<GraphEdgeRow>(note).later);
    }
    return edges;
  }

 private:
  Cupti cupti_;
  GraphNodes nodes_;
};

TEST_F(GraphNodesTest, AsksOnceForEachNodeOfAChain) {
  std::array<Node, 4> chain{1, 2, 3, 4};
  capture(chain[0], nullptr);
  for (std::size_t i = 1; i < chain.size(); ++i) EXPECT_EQ(capture(chain[i], &chain[i - 1]), i + 1);
  EXPECT_THAT(logged_edges(), testing::ElementsAre(Edge(1, 2), Edge(2, 3), Edge(3, 4)));
  EXPECT_EQ(questions, 4);
}

TEST_F(GraphNodesTest, AHandleThatIsUsedAgainHasItsNewId) {
  Node first = 1;
  capture(first, nullptr);
  first = 2;
  EXPECT_EQ(capture(first, nullptr), 2);

  end_capture();
  first = 3;
  Node second = 4;
  capture(second, &first);
  EXPECT_THAT(logged_edges(), testing::ElementsAre(Edge(3, 4)));
}

TEST_F(GraphNodesTest, AHandleThatAnotherThreadUsesAgainHasItsNewId) {
  Node first = 1;
  capture(first, nullptr);
  first = 2;
  make_on_another_thread(first);
  Node second = 3;
  capture(second, &first);
  EXPECT_THAT(logged_edges(), testing::ElementsAre(Edge(2, 3)));
}

}  // namespace
}  // namespace streamcheck::injection
