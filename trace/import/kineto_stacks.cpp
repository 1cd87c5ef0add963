#include "trace/import/kineto_stacks.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace streamcheck {
namespace {

// No CUDA call fits in a shorter event, and there are millions of them.
constexpr Ns kShortestSpan = 3 * kMicrosecond;
// A shorter event's time counts as its caller's.
constexpr Ns kShortestSample = 20 * kMicrosecond;
constexpr std::size_t kDeepestStack = 1000;
constexpr Ns kLatestTime = Ns{1} << 61;

// "train.py(42): step", "nn.Module: Linear_3", "<built-in function linear>" or
// "<built-in method to of Tensor object".
Frame python_frame(std::string_view text) {
  Frame frame{.function = text, .file = "<built-in>", .python = true};
  if (const std::size_t close = text.find("): "), open = text.rfind('(', close);
      close != std::string_view::npos && open != std::string_view::npos) {
    frame.file = text.substr(0, open);
    frame.function = text.substr(close + 3);
    std::from_chars(&text[open + 1], &text[close], frame.line);
  } else if (constexpr std::string_view kModule = "nn.Module: "; text.starts_with(kModule)) {
    frame.function = text.substr(kModule.size(), text.rfind('_') - kModule.size());
  } else if (constexpr std::string_view kBuiltIn = "<built-in "; text.starts_with(kBuiltIn)) {
    frame.file = text;
    text.remove_prefix(text.find(' ', kBuiltIn.size()) + 1);
    frame.function = text.substr(0, text.find_first_of(" >"));
  }
  return frame;
}

}  // namespace

KinetoStacks::Text KinetoStacks::keep(std::string_view text) {
  auto found = numbers_.find(text);
  if (found == numbers_.end()) {
    found = numbers_.emplace(text, texts_.size()).first;
    texts_.push_back(found->first);
  }
  return found->second;
}

void KinetoStacks::add(const JsonObject& event, Kind kind) {
  has_operators_ = has_operators_ || kind == Kind::kOperator;
  const Ns length = event.nanoseconds("dur").value_or(0);
  if (length < kShortestSpan || length > kLatestTime) return;
  const Ns start = event.nanoseconds("ts").value_or(kLatestTime);
  if (start >= kLatestTime || start <= -kLatestTime) return;
  const std::string_view name = event.text("name");
  Span span{.start = start,
            .end = start + length,
            .name = keep(name.substr(0, name.rfind(" at 0x"))),
            .kind = kind};
  if (kind != Kind::kPython) {
    span.call_stack = keep(event.text("Call stack"));
    span.sequence = static_cast<std::int32_t>(event.integer("Sequence number").value_or(-1));
    span.backward = span.sequence >= 0 && event.integer("Fwd thread id").value_or(0) > 0;
  }
  spans_[event.integer("tid").value_or(0)].push_back(span);
}

Int KinetoStacks::frame_of(MaybeInt caller, Text name, Kind kind) {
  const auto [entry, is_new] = frames_.try_emplace({caller, name, kind});
  if (!is_new) return entry->second;
  Frame frame{.module = kOperatorModule, .function = texts_[name]};
  if (kind == Kind::kPython) frame = python_frame(texts_[name]);
  if (kind == Kind::kAnnotation)
    frame = {.function = texts_[name], .file = "<range>", .python = true};
  return entry->second = ids_.frame(0, caller, frame);
}

// Older versions give each operator its Python stack, the innermost first.
MaybeInt KinetoStacks::frames_of(Text call_stack) {
  const auto [entry, is_new] = call_stacks_.try_emplace(call_stack);
  std::string_view rest = is_new ? texts_[call_stack] : "";
  for (std::size_t depth = 0; !rest.empty() && depth < kDeepestStack; ++depth) {
    const std::size_t last = rest.rfind(';');
    if (const std::string_view text = rest.substr(last + 1); !text.empty())
      entry->second = ids_.frame(0, entry->second, python_frame(text));
    rest = last != std::string_view::npos ? rest.substr(0, last) : "";
  }
  return entry->second;
}

void KinetoStacks::nest(Int thread, std::vector<Span> spans) {
  const auto outer_first = [](const Span& span) {
    return std::tuple(span.start, -span.end, span.kind);
  };
  // An annotation begins and ends within functions of its own, and so nests with none. Where there
  // are functions, they say more.
  if (std::ranges::count(spans, Kind::kPython, &Span::kind) > 0)
    std::erase_if(spans, [](const Span& span) { return span.kind == Kind::kAnnotation; });
  std::ranges::stable_sort(spans, {}, outer_first);
  struct Open {
    Ns end;
    Text call_stack;
    Change state;
    bool sampled;
  };
  std::vector<Open> open;
  std::vector<Change>& changes = changes_[thread];
  Ns since = 0;
  // Ends the sample of the innermost event, which has one if the event that begins or ends does.
  const auto sample_until = [&](Ns time) {
    if (!open.empty() && time > since) {
      builder_.add(SampleRow{.thread = thread,
                             .start = since,
                             .duration = time - since,
                             .frame = open.back().state.frame});
    }
    since = time;
  };
  const auto close_until = [&](Ns time) {
    while (!open.empty() && open.back().end <= time) {
      const Ns end = open.back().end;
      if (open.back().sampled) sample_until(end);
      open.pop_back();
      changes.push_back(open.empty() ? Change() : open.back().state);
      changes.back().time = end;
    }
  };
  for (const Span& span : spans) {
    close_until(span.start);
    if (open.size() == kDeepestStack) continue;
    Open inner = open.empty() ? Open{span.end, 0, {}, true} : open.back();
    MaybeInt caller = open.empty() ? MaybeInt() : inner.state.frame;
    if (span.call_stack != 0 && std::exchange(inner.call_stack, span.call_stack) != span.call_stack)
      caller = frames_of(span.call_stack);
    inner.end = std::min(inner.end, span.end);
    inner.sampled = inner.sampled && inner.end - span.start >= kShortestSample;
    inner.state.time = span.start;
    inner.state.frame = static_cast<std::int32_t>(frame_of(caller, span.name, span.kind));
    inner.state.in_operator |= span.kind == Kind::kOperator;
    if (span.backward) inner.state.gradient_of = span.sequence;
    if (span.sequence >= 0 && !span.backward) {
      Forward& forward = forward_.try_emplace(span.sequence, Forward{thread, {}}).first->second;
      forward.frame = forward.thread == thread ? MaybeInt(inner.state.frame) : std::nullopt;
    }
    if (inner.sampled) sample_until(span.start);
    changes.push_back(open.emplace_back(inner).state);
  }
  close_until(std::numeric_limits<Ns>::max());
}

void KinetoStacks::finish() {
  for (auto& [thread, spans] : spans_) nest(thread, std::move(spans));
}

MaybeInt KinetoStacks::stack_at(Int thread, Ns time) {
  const std::vector<Change>& changes = changes_[thread];
  const auto next = std::ranges::upper_bound(changes, time, {}, &Change::time);
  const Change now = next != changes.begin() ? *(next - 1) : Change();
  MaybeInt frame = now.frame >= 0 ? MaybeInt(now.frame) : std::nullopt;
  // A call outside any operator, such as torch.cuda.synchronize(), is PyTorch's all the same.
  if (has_operators_ && !now.in_operator) frame = frame_of(frame, 0, Kind::kOperator);
  if (!frame) return std::nullopt;
  const auto forward = forward_.find(now.gradient_of);
  return ids_.stack(0, *frame, forward != forward_.end() ? forward->second.frame : std::nullopt);
}

}  // namespace streamcheck
