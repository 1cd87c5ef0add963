#include "base/kinds_of.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace streamcheck {
namespace {

// A feature that is a smaller share of the whole need not be more exact than one of this share.
constexpr double kSmallFeature = 0.02;

class Measured {
 public:
  Measured(const Population& all, std::vector<std::size_t> members)
      : kind_{.members = std::move(members)} {
    for (const std::size_t one : kind_.members) kind_.weight += all.weights[one];
    for (const std::vector<double>& values : all.features) {
      double mean = 0;
      double spread = 0;
      for (const std::size_t one : kind_.members)
        mean += values[one] * all.weights[one] / kind_.weight;
      for (const std::size_t one : kind_.members)
        spread += (values[one] - mean) * (values[one] - mean) * all.weights[one];
      means_.push_back(mean);
      spreads_.push_back(spread);
    }
    kind_.typical = std::ranges::min(kind_.members, {}, [&](std::size_t one) {
      double distance = 0;
      for (std::size_t i = 0; i < means_.size(); ++i)
        distance += (all.features[i][one] - means_[i]) * (all.features[i][one] - means_[i]);
      return distance;
    });
  }

  const Kind& kind() const { return kind_; }
  double total(std::size_t feature) const { return means_[feature] * kind_.weight; }
  double error(const Population& all, std::size_t feature) const {
    return std::abs(all.features[feature][kind_.typical] * kind_.weight - total(feature));
  }
  // How far off one member may be for all of them.
  double risk(std::size_t feature) const {
    return kind_.members.size() > 1 ? spreads_[feature] * kind_.weight : -1;
  }

  // Members that are all alike are halved.
  std::pair<Measured, Measured> split(const Population& all, std::size_t feature) const {
    std::vector<std::size_t> members = kind_.members;
    auto middle = std::ranges::stable_partition(members, [&](std::size_t one) {
                    return all.features[feature][one] <= means_[feature];
                  }).begin();
    if (middle == members.begin() || middle == members.end())
      middle = members.begin() + std::ssize(members) / 2;
    return {Measured(all, {members.begin(), middle}), Measured(all, {middle, members.end()})};
  }

 private:
  Kind kind_;
  std::vector<double> means_;
  std::vector<double> spreads_;
};

// The feature whose total is furthest off, and by what share.
std::pair<std::size_t, double> worst_feature(const Population& all,
                                             const std::vector<Measured>& kinds) {
  std::pair<std::size_t, double> worst;
  double whole = 0;
  for (std::size_t feature = 0; feature < all.features.size(); ++feature) {
    double total = 0;
    double error = 0;
    for (const Measured& kind : kinds) {
      total += kind.total(feature);
      error += kind.error(all, feature);
    }
    if (feature == 0) whole = total;
    const double share = error / std::max({total, kSmallFeature * whole, 1.0});
    if (share > worst.second) worst = {feature, share};
  }
  return worst;
}

}  // namespace

std::vector<Kind> kinds_of(const Population& all, double tolerance, std::size_t most) {
  std::vector<Measured> kinds;
  for (const std::vector<std::size_t>& group : all.groups) kinds.emplace_back(all, group);
  while (kinds.size() < most) {
    const auto [feature, error] = worst_feature(all, kinds);
    if (error <= tolerance) break;
    Measured& riskiest = *std::ranges::max_element(
        kinds, {}, [along = feature](const Measured& kind) { return kind.risk(along); });
    if (riskiest.risk(feature) < 0) break;
    auto [one, other] = riskiest.split(all, feature);
    riskiest = std::move(one);
    kinds.push_back(std::move(other));
  }
  std::vector<Kind> found;
  for (const Measured& kind : kinds) found.push_back(kind.kind());
  return found;
}

}  // namespace streamcheck
