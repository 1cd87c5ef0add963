#include "trace/import/json_events.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "trace/input/input.h"

namespace streamcheck {
namespace {

// Real traces nest about 6 deep, and their largest events are tens of kilobytes.
constexpr int kMaxDepth = 64;
constexpr std::size_t kMaxObjectBytes = std::size_t{64} << 20;

constexpr std::size_t kMaxMembers = 1'000'000;

// A RapidJSON input stream.
// NOLINTBEGIN(readability-identifier-naming): RapidJSON's concepts fix these names
class Letters {
 public:
  using Ch = char;

  explicit Letters(const std::filesystem::path& path) : input_(path) {
    refill();
    if (chunk_.starts_with("\xef\xbb\xbf")) next_ += 3;
  }

  char Peek() const { return *next_; }
  char Take() {
    const char letter = *next_;
    if (++next_ >= end_) refill();
    return letter;
  }
  std::size_t Tell() const { return before_ + (next_ - chunk_.data()); }
  // Only for parsing in place.
  char* PutBegin() { return nullptr; }
  void Put(char /*letter*/) {}
  std::size_t PutEnd(char* /*begin*/) { return 0; }

  void object_ended() { last_object_ = before_; }

 private:
  void refill() {
    before_ += chunk_.size();
    if (before_ - last_object_ > kMaxObjectBytes) throw Error("it has an event of over 64 MiB");
    chunk_ = input_.next();
    next_ = chunk_.data();
    end_ = next_ + chunk_.size();
  }

  Input input_;
  std::string_view chunk_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  std::size_t before_ = 0;
  std::size_t last_object_ = 0;
};

class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  using Visit = std::function<void(std::string_view, const JsonObject&)>;
  Handler(Letters& input, const Visit& visit) : input_(input), visit_(visit) {}

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    (depth_ == 1 ? list_ : key_).assign(text, size);
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (object_depth_ != 0 && depth_ <= object_depth_ + 2) object_.add(key_, {text, size});
    return true;
  }
  bool StartObject() {
    const bool alone = depth_ == 1 && list_ == kJobMember;
    if (object_depth_ == 0 && ((depth_ == list_depth_ && depth_ != 0) || alone)) {
      object_depth_ = depth_ + 1;
      object_.clear();
    }
    return descend();
  }
  bool EndObject(rapidjson::SizeType /*members*/) {
    if (depth_-- == object_depth_) {
      object_depth_ = 0;
      input_.object_ended();
      visit_(list_, object_);
    }
    return true;
  }
  bool StartArray() {
    if (list_depth_ == 0 && depth_ <= 1) list_depth_ = depth_ + 1;
    return descend();
  }
  bool EndArray(rapidjson::SizeType /*elements*/) {
    if (depth_-- == list_depth_) list_depth_ = 0;
    return true;
  }

 private:
  bool descend() {
    if (++depth_ > kMaxDepth) throw Error("its JSON nests more than 64 deep");
    return true;
  }

  Letters& input_;
  const Visit& visit_;
  JsonObject object_;
  std::string list_ = "traceEvents";
  std::string key_;
  int depth_ = 0;
  int list_depth_ = 0;    // 0 outside a top-level array
  int object_depth_ = 0;  // 0 outside one of its objects
};

struct Flattener : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Flattener> {
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key.assign(text, size);
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    object.add(key, {text, size});
    return true;
  }

  JsonObject object;
  std::string key;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

void JsonObject::add(std::string_view key, std::string_view value) {
  if (members_.size() == kMaxMembers || text_.size() > kMaxObjectBytes)
    throw Error("it has an event of over a million members, or of over 64 MiB");
  members_.push_back({text_.size(), key.size(), value.size()});
  text_ += key;
  text_ += value;
}

std::string_view JsonObject::text(std::string_view key, int index) const {
  const std::string_view all = text_;
  for (const Member& member : members_) {
    if (all.substr(member.at, member.key_size) == key && index-- == 0) {
      return all.substr(member.at + member.key_size, member.value_size);
    }
  }
  return {};
}

MaybeInt JsonObject::scaled(std::string_view number, int power_of_ten) {
  const bool negative = number.starts_with('-');
  if (negative) number.remove_prefix(1);
  Int power = power_of_ten;
  if (const std::size_t e = number.find_first_of("eE"); e != std::string_view::npos) {
    const std::string_view digits =
        number.substr(e + (number.substr(e + 1).starts_with('+') ? 2 : 1));
    std::int16_t exponent = 0;
    if (std::from_chars(digits.begin(), digits.end(), exponent).ec != std::errc())
      return std::nullopt;
    power += exponent;
    number = number.substr(0, e);
  }
  if (number.empty()) return std::nullopt;
  Int wanted = static_cast<Int>(std::min(number.find('.'), number.size())) + power;
  Int value = 0;
  const auto append = [&](int digit) {
    if (value > (std::numeric_limits<Int>::max() - digit) / 10) return false;
    value = value * 10 + digit;
    return true;
  };
  for (const char letter : number) {
    if (letter == '.') continue;
    if (letter < '0' || letter > '9') return std::nullopt;
    if (wanted > 0 && !append(letter - '0')) return std::nullopt;
    if (wanted-- == 0 && letter >= '5' && value < std::numeric_limits<Int>::max()) ++value;
  }
  for (; wanted > 0 && value != 0; --wanted) {
    if (!append(0)) return std::nullopt;
  }
  return negative ? -value : value;
}

JsonObject flatten_json(const std::string& text) {
  Flattener handler;
  rapidjson::StringStream input(text.c_str());
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseIterativeFlag;
  if (rapidjson::Reader().Parse<kFlags>(input, handler).IsError()) return {};
  return std::move(handler.object);
}

void for_each_json_object(const std::filesystem::path& path, const Handler::Visit& visit) {
  Letters input(path);
  Handler handler(input, visit);
  rapidjson::Reader reader;
  const rapidjson::ParseResult result = reader.Parse < rapidjson::kParseNumbersAsStringsFlag |
                                        rapidjson::kParseNanAndInfFlag |
                                        rapidjson::kParseTrailingCommasFlag > (input, handler);
  if (result.IsError()) {
    throw Error(
        std::string(input.Peek() == '\0' ? "its JSON is cut short" : "its JSON is not valid") +
        " at byte " + std::to_string(result.Offset()) + ": " +
        rapidjson::GetParseError_En(result.Code()));
  }
}

}  // namespace streamcheck
