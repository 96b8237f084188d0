#include "engine/drafting/cost_curve.h"

#include <algorithm>
#include <cstdint>

namespace lockstep {
namespace {

constexpr size_t kCostMemory = 24;  // in measurements
// How many measurements each prior weighs.
constexpr double kUsualWeight = 0.2;
constexpr double kNeighbourWeight = 1;

}  // namespace

CostCurve::Counts CostCurve::split(size_t count) {
  Counts counts{};
  for (size_t i = 0; i < kPieces; ++i) {
    const size_t end = i + 1 < kPieces ? kStarts[i + 1] : SIZE_MAX;
    counts[i] = static_cast<double>(std::clamp(count, kStarts[i], end) - kStarts[i]);
  }
  return counts;
}

// The first measurement runs with cold caches, so it is ignored, and outliers are clamped. Slopes
// come from consecutive measurements with different counts, so neither a drift in the machine's
// speed nor a long run at one count changes them.
void CostCurve::add(size_t count, double seconds) {
  const Counts counts = split(count);
  if (is_known() && mean_seconds_ > 0) {
    seconds = std::min(seconds, 2 * this->seconds(count));
    const double rise = (seconds - last_seconds_) / this->seconds(1);
    // Noise grows with the time that is measured, so a long step says less about a slope.
    const double trust = 1 / (cost_of(counts) * cost_of(last_counts_));
    const double retention = counts != last_counts_ ? 0.99 : 0.998;
    for (size_t i = 0; i < kPieces; ++i) {
      const double run = trust * (counts[i] - last_counts_[i]);
      rises_[i] = rises_[i] * retention + run * rise;
      for (size_t j = 0; j < kPieces; ++j)
        runs_[i][j] = runs_[i][j] * retention + run * (counts[j] - last_counts_[j]);
    }
    fit_shares();
  }
  last_counts_ = counts;
  last_seconds_ = seconds;
  const double weight = 1.0 / static_cast<double>(std::clamp<size_t>(samples_++, 1, kCostMemory));
  for (size_t i = 0; i < kPieces; ++i) mean_counts_[i] += weight * (counts[i] - mean_counts_[i]);
  mean_seconds_ += weight * (seconds - mean_seconds_);
}

// Least squares, solved for one slope at a time from the last fit. A piece that has not been
// measured is expected to go on as its neighbours do, so a cheap curve is followed until it bends.
void CostCurve::fit_shares() {
  constexpr size_t kSweeps = 16;
  for (size_t step = 0; step < kSweeps * kPieces; ++step) {
    const size_t i = step % kPieces;
    double sum = rises_[i] + kUsualWeight * usual_share_;
    double weight = runs_[i][i] + kUsualWeight;
    for (size_t j = 0; j < kPieces; ++j) {
      if (j != i) sum -= runs_[i][j] * shares_[j];
      if (j + 1 != i && j != i + 1) continue;
      sum += kNeighbourWeight * shares_[j];
      weight += kNeighbourWeight;
    }
    shares_[i] = std::clamp(sum / weight, usual_share_ / 20, 1.0);
  }
}

double CostCurve::cost_of(const Counts& counts) const {
  double cost = 1;
  for (size_t i = 0; i < kPieces; ++i) cost += shares_[i] * counts[i];
  return cost;
}

double CostCurve::seconds(size_t count) const {
  if (count == 0 || !is_known()) return 0;
  return mean_seconds_ * cost_of(split(count)) / cost_of(mean_counts_);
}

}  // namespace lockstep
