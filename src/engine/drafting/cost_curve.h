// What a step or a proposal costs, by its size, from recent measurements. It has no clock.
#pragma once

#include <array>
#include <cstddef>

namespace lockstep {

// Seconds by count, as straight pieces. Where a step stops waiting for memory depends on the CPU
// and on the weights' type, so each piece has a slope of its own.
class CostCurve {
 public:
  // Until counts have varied, each one after the first is taken to add `share` of the first's time.
  explicit CostCurve(double share) : usual_share_(share) { shares_.fill(share); }

  void add(size_t count, double seconds);
  [[nodiscard]] bool is_known() const { return samples_ > 1; }
  // 0 for a count of 0, or until it is known.
  [[nodiscard]] double seconds(size_t count) const;

 private:
  static constexpr std::array<size_t, 9> kStarts = {1, 2, 4, 6, 8, 12, 16, 24, 48};
  static constexpr size_t kPieces = kStarts.size();
  using Counts = std::array<double, kPieces>;  // how much of a count lies in each piece

  static Counts split(size_t count);
  [[nodiscard]] double cost_of(const Counts& counts) const;
  void fit_shares();

  double usual_share_;
  Counts shares_{};
  size_t samples_ = 0;
  Counts mean_counts_{};
  double mean_seconds_ = 0;
  Counts last_counts_{};
  double last_seconds_ = 0;
  // Sums of products, of the changes from one measurement to the next.
  Counts rises_{};
  std::array<Counts, kPieces> runs_{};
};

}  // namespace lockstep
