#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "trace/builder/builder.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {

// A stream's or an event's id, unless it is CUPTI's "not applicable", signed or not.
inline MaybeInt applicable(MaybeInt id) {
  constexpr Int kNotApplicable = 0xffffffff;
  return id && *id >= 0 && *id != kNotApplicable ? id : std::nullopt;
}

// By the name that CUPTI's own tools give it.
inline OverheadKind overhead_kind(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  if (has("Module Loading")) return OverheadKind::kModuleLoad;
  if (has("Function Loading")) return OverheadKind::kFunctionLoad;
  if (has("Command Buffer Full")) return OverheadKind::kQueueFull;
  if (has("JIT") || has("ompiler")) return OverheadKind::kCompile;
  // Older tools call the driver's records this, and do not say which they were.
  return name == "Unknown" || name == "Unrecognized" ? OverheadKind::kUnknown
                                                     : OverheadKind::kRecorder;
}

// Other tools repeat a call's name, a kernel's shape and a stack in every record. This gives them
// ids, and adds each to the builder at its first use in a process.
class Interner {
 public:
  explicit Interner(TraceBuilder& builder) : builder_(builder) {}

  struct Api {
    Int id = 0;
    CallKind kind{};
    // Like the recorder, an importer keeps a call that does not matter to us only if it was slow.
    bool worth_keeping(Ns duration) const {
      return kind != CallKind::kOther || duration >= kSlowOtherCall;
    }
  };

  Api api(Int process, std::string_view name) {
    auto& known = apis_[process];
    if (const auto found = known.find(name); found != known.end()) return found->second;
    const Api api{std::ssize(known), classify_api(name).value_or(CallKind::kOther)};
    builder_.add(ApiRow{process, api.id, plain_api_name(name), api.kind});
    return known[std::string(name)] = api;
  }

  // `name_id` stands for `shape.name`, which is too long to compare for every kernel.
  Int shape(Int name_id, ShapeRow shape) {
    const auto [entry, is_new] =
        shapes_.try_emplace(ShapeKey{name_id, shape.process, shape.grid_x, shape.grid_y,
                                     shape.grid_z, shape.block_x, shape.block_y, shape.block_z,
                                     shape.registers, shape.shared_bytes, shape.local_pool_bytes},
                            std::ssize(shapes_));
    shape.shape = entry->second;
    if (is_new) builder_.add(shape);
    return shape.shape;
  }

  // A frame under its caller, as samples have them.
  Int frame(Int process, MaybeInt caller, const Frame& frame) {
    const Int module = text_id(frame.python ? frame.file : frame.module);
    const Int function = text_id(frame.function);
    const auto [entry, is_new] = frames_.try_emplace(
        {process, caller.value_or(-1), module, function, frame.line, frame.address},
        std::ssize(frames_));
    if (!is_new) return entry->second;
    SampleFrameRow row{process, entry->second,  caller,     {},
                       0,       frame.function, frame.file, frame.line};
    if (!frame.python) {
      // The file has no addresses that we could look up, so a function's number stands for one.
      row = {process, entry->second, caller, module, function};
      builder_.add(ModuleRow{process, module, frame.module});
      builder_.add(SymbolRow{process, module, function, 0, frame.function});
    }
    builder_.add(row);
    return row.frame;
  }

  // For a call. With `forward`, it works out the gradient of the operation at that frame.
  Int stack(Int process, Int frame, MaybeInt forward = {}) {
    const auto [entry, is_new] = stacks_.try_emplace({frame, forward}, std::ssize(stacks_));
    if (is_new) builder_.stacks().add_stack({process, entry->second}, frame);
    if (is_new && forward) builder_.add_forward(process, entry->second, stack(process, *forward));
    return entry->second;
  }

 private:
  Int text_id(std::string_view text) {
    const auto found = texts_.find(text);
    return found != texts_.end() ? found->second
                                 : texts_.emplace(text, texts_.size()).first->second;
  }

  using ShapeKey = std::array<Int, 11>;
  struct ShapeHash {
    std::size_t operator()(const ShapeKey& key) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), sizeof key});
    }
  };

  TraceBuilder& builder_;
  std::map<Int, std::map<std::string, Api, std::less<>>> apis_;
  tsl::robin_map<ShapeKey, Int, ShapeHash> shapes_;
  std::map<std::string, Int, std::less<>> texts_;
  std::map<std::array<Int, 6>, Int> frames_;
  std::map<std::pair<Int, MaybeInt>, Int> stacks_;
};

}  // namespace streamcheck
