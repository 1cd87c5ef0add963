#include "analyzer/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/wording.h"

namespace streamcheck {
namespace {

// A resource that is idle more than this leaves room for overlap, so it is not what binds.
constexpr double kBinding = 0.6;
// Taking turns halves a context's rate, so it matters well before it is all of the time.
constexpr double kSharing = 0.2;

std::string engine_text(const Model& model, const Resource& engine, double busy) {
  Ns kernels = 0;
  Ns copies = 0;
  for (const WorkId id : model.program.work.ids()) {
    const Operation& op = model.program.op(id);
    if (model.trace().device_of(op.stream) != engine.device || op.kind == OpKind::kMemset) continue;
    (op.kind == OpKind::kKernel ? kernels : copies) += model.program.work[id].length();
  }
  std::string_view queue = engine.direction == Direction::kUpload ? "uploads" : "downloads";
  if (engine.direction == Direction::kPeer) queue = "peer copies";
  if (engine.direction == Direction::kUnknown)
    queue = "this GPU has only one copy engine, so its uploads and downloads all";
  return fmt::format(
      "{} run one at a time, whatever their streams, and they fill {:.0f}% of the time.{} More "
      "streams cannot help: move fewer bytes, or do more work on each.",
      queue, 100 * busy,
      kernels < copies / 4 ? fmt::format(" The kernels take only {} beside {} of copies, so there "
                                         "is little to overlap them with.",
                                         duration_text(kernels), duration_text(copies))
                           : "");
}

}  // namespace

std::optional<Limit> sharing_limit(double contended) {
  if (contended <= kSharing) return std::nullopt;
  return Limit{
      kSharedGpu, contended,
      fmt::format("several processes or contexts want the same GPU {:.0f}% of the time, and it "
                  "serves them in turn. Give each its own GPU, or run them under MPS.",
                  100 * contended)};
}

std::vector<Limit> find_limits(const Model& model, const Replay& fixed) {
  const auto length = static_cast<double>(std::max<Ns>(1, fixed.use_length));
  Limit sms{.cause = kGpuFull};
  Limit engine{.cause = kCopyEngineBusy};
  double contended = 0;
  for (const ResourceId id : fixed.use.ids()) {
    const Resource& resource = model.resources.all()[id];
    const double filled = fixed.use[id].filled / length;
    if (resource.kind == ResourceKind::kSms) {
      sms.utilization = std::max(sms.utilization, filled);
      contended = std::max(contended, static_cast<double>(fixed.use[id].contended) / length);
    } else if (resource.kind == ResourceKind::kCopyEngine && filled > engine.utilization) {
      engine.utilization = filled;
      if (filled > kBinding) engine.text = engine_text(model, resource, filled);
    }
  }
  sms.text = fmt::format(
      "the kernels fill {:.0f}% of the GPU's capacity, which leaves little room to run more at "
      "once. Only faster kernels, or fewer, will help.",
      100 * sms.utilization);
  std::vector<Limit> limits;

  if (sms.utilization > kBinding) limits.push_back(sms);
  if (engine.utilization > kBinding) limits.push_back(engine);
  std::ranges::stable_sort(limits, std::greater(), &Limit::utilization);
  // First, since waiting for a turn looks like being busy.
  if (const auto shared = sharing_limit(contended)) limits.insert(limits.begin(), *shared);
  if (limits.empty()) {
    limits.push_back(
        {kDependentChain, std::max(sms.utilization, engine.utilization),
         "the GPU has room, but each piece of work waits for the one before it, in its stream or "
         "on the host. Only more independent work would use that room."});
  }
  return limits;
}

}  // namespace streamcheck
