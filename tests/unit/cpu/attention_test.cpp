// Attention over pages and threads: which keys count, and that nothing else does.
#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kv_store.h"
#include "backend/cpu/self_check.h"
#include "numerics/visibility.h"
#include "support/each_isa.h"

namespace lockstep {
namespace {

// One KV head and `group` query heads, over pages that start as NaN.
class Bench {
 public:
  Bench(Isa isa, KvType type, size_t width, size_t group, size_t threads)
      : backend_(make_cpu_backend(isa, std::make_shared<ThreadPool>(threads))),
        placement_{{type, width}, 1, 16, 0},
        width_(width),
        group_(group) {
    backend_->poison_scratch();
  }

  // Stores keys and values from `start`, and returns each row's outputs.
  std::vector<float> attend(size_t start, std::vector<float> queries, std::vector<float> keys,
                            std::vector<float> values, const std::vector<KeyRange>& visible) {
    const size_t rows = visible.size();
    while (pages_.size() * 16 < start + rows) {
      pages_.push_back(memory_.emplace_back(placement_.bytes(), std::byte{0xFF}).data());
    }
    const SpanView span = {0, rows, Position{start}, {pages_}};
    backend_->run(op::Attend{.queries = {queries.data(), rows, group_ * width_, group_ * width_},
                             .keys = {keys.data(), rows, width_, width_},
                             .values = {values.data(), rows, width_, width_},
                             .scale = 1,
                             .placement = placement_,
                             .spans = {&span, 1},
                             .visible = visible});
    return queries;
  }

 private:
  std::shared_ptr<Backend> backend_;
  KvPlacement placement_;
  size_t width_;
  size_t group_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<std::byte*> pages_;
};

std::vector<KeyRange> causal(size_t start, size_t rows) {
  std::vector<KeyRange> visible(rows);
  for (size_t i = 0; i < rows; ++i) visible[i] = visible_keys(Position{start + i});
  return visible;
}

std::vector<float> part(const std::vector<float>& all, size_t first, size_t count) {
  return {all.begin() + first, all.begin() + first + count};
}

using Attending = IsaTest;
LOCKSTEP_FOR_EVERY_ISA(Attending);

// With equal scores and value j in direction j, an output is not zero exactly where it saw a key.
TEST_P(Attending, RowISeesKeyJExactlyWhenJIsAtMostStartPlusI) {
  constexpr size_t kWidth = 144;
  std::vector<float> directions(kWidth * kWidth);
  for (size_t j = 0; j < kWidth; ++j) directions[j * kWidth + j] = 1;
  struct Case {
    size_t start, queries, keys;
  };
  for (const auto [start, queries, keys] : {Case{0, 0, 0},
                                            {5, 0, 9},
                                            {0, 1, 1},
                                            {0, 7, 7},
                                            {48, 8, 56},
                                            {48, 8, 70},
                                            {3, 2, 144},
                                            {120, 20, 144}}) {
    Bench bench(GetParam(), KvType::kF16, kWidth, 1, 2);
    const auto run = [&](size_t first, size_t rows) {
      const std::vector<float> zeros(rows * kWidth);
      return bench.attend(first, zeros, zeros, part(directions, first * kWidth, rows * kWidth),
                          causal(first, rows));
    };
    run(0, keys);
    const std::vector<float> outputs = run(start, queries);
    ASSERT_EQ(outputs.size(), queries * kWidth);
    for (size_t i = 0; i < queries; ++i) {
      for (size_t j = 0; j < kWidth; ++j) {
        ASSERT_EQ(outputs[i * kWidth + j] != 0, j <= start + i) << start << " + " << i << ", " << j;
      }
    }
  }
}

TEST_P(Attending, NoKeysGivePositiveZeros) {
  const std::vector<float> ones(8, -1);
  const std::vector<float> outputs =
      Bench(GetParam(), KvType::kF16, 8, 1, 1).attend(0, ones, ones, ones, {KeyRange{}});
  EXPECT_TRUE(same_bits(outputs, std::vector<float>(8, 0.0f)));
}

TEST_P(Attending, WhatIsNotFiniteFailsItsOwnRowAndIsStoredFinite) {
  for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8_0, KvType::kInt8}) {
    Bench bench(GetParam(), type, 4, 1, 1);
    const std::vector<float> zeros(4);
    const std::vector<float> own =
        bench.attend(0, zeros, {INFINITY, NAN, -1e30f, 1}, {NAN, -INFINITY, 1e9f, 1}, causal(0, 1));
    EXPECT_FALSE(kernels.all_finite(own.data(), 4));
    const std::vector<float> next = bench.attend(1, zeros, zeros, zeros, causal(1, 1));
    EXPECT_TRUE(kernels.all_finite(next.data(), 4));
  }
}

TEST_P(Attending, IsCloseToFloat64AndEqualHoweverItIsCut) {
  constexpr size_t kWidth = 24, kGroup = 3, kTokens = 290;
  KernelComparison source(kernels, 7);
  const std::vector<float> queries = source.random_floats(kTokens * kGroup * kWidth, 1.5f);
  const std::vector<float> keys = source.random_floats(kTokens * kWidth, 1.5f);
  const std::vector<float> values = source.random_floats(kTokens * kWidth, 1);

  // int8 rounds the queries too, which adds as much error again to a score as q8_0's keys do.
  for (const auto& [type, tolerance] : {std::pair(KvType::kF32, 2e-6),
                                        {KvType::kF16, 3e-3},
                                        {KvType::kQ8_0, 3e-2},
                                        {KvType::kInt8, 3e-2 * std::numbers::sqrt2}}) {
    const std::vector<float> whole = Bench(GetParam(), type, kWidth, kGroup, 1)
                                         .attend(0, queries, keys, values, causal(0, kTokens));
    for (size_t query = 0; query < kTokens * kGroup; query += 17) {
      double total = 0;
      std::vector<double> sums(kWidth);
      for (size_t j = 0; j <= query / kGroup; ++j) {
        double score = 0;
        for (size_t i = 0; i < kWidth; ++i)
          score += double{queries[query * kWidth + i]} * keys[j * kWidth + i];
        total += std::exp(score);
        for (size_t i = 0; i < kWidth; ++i) sums[i] += std::exp(score) * values[j * kWidth + i];
      }
      for (size_t i = 0; i < kWidth; ++i)
        ASSERT_NEAR(whole[query * kWidth + i], sums[i] / total, tolerance);
    }

    Bench bench(GetParam(), type, kWidth, kGroup, 3);
    for (size_t start = 0, rows = 1; start < kTokens; start += rows, rows = rows * 5 % 23) {
      rows = std::min(rows, kTokens - start);
      const auto rows_of = [&](const std::vector<float>& all, size_t width) {
        return part(all, start * width, rows * width);
      };
      ASSERT_TRUE(
          same_bits(bench.attend(start, rows_of(queries, kGroup * kWidth), rows_of(keys, kWidth),
                                 rows_of(values, kWidth), causal(start, rows)),
                    rows_of(whole, kGroup * kWidth)))
          << rows << " rows from " << start;
    }
  }
}

// One large channel would take all of a head's range if it were not spread over the others. A
// latent head's rotary part is larger as a whole, so it has a scale of its own.
TEST_P(Attending, Int8KeepsSmallChannelsBesideALargeOneAtEveryWidth) {
  const auto worst_error = [&](const KvLayout& layout, size_t large, size_t first_small) {
    std::vector<float> head = KernelComparison(kernels, 3).random_floats(layout.head_width, 1);
    std::fill_n(head.begin(), large, 100.0f);
    std::vector<float> key = head;
    std::vector<float> value = head;
    std::vector<std::byte> tile(layout.tile_bytes);
    store_key_and_value(kernels, layout, key.data(), value.data(), tile.data(), 5);
    const Int8Slot slot = layout.int8_value(5);
    for (size_t i = 0; i < head.size(); ++i) {
      value[i] = static_cast<float>(slot.quant(tile.data(), i)) *
                 slot.scale(tile.data(), layout.split > 0 && i >= layout.split ? 1 : 0);
    }
    leave_stored_basis(kernels, layout, value.data());
    float worst = 0;
    for (size_t i = first_small; i < head.size(); ++i)
      worst = std::max(worst, std::abs(value[i] - head[i]));
    return worst;
  };
  // Without a rotation, half a step would be 100 / 254, or 0.39.
  for (const size_t width : {64, 72, 80, 96, 128, 576})
    EXPECT_LT(worst_error({KvType::kInt8, width}, 1, 0), 0.2) << width;
  EXPECT_LT(worst_error({KvType::kInt8, 576, KvKind::kLatent}, 64, 64), 0.02);
}

// Wide heads in a large group fill the scratch memory within a few segments. One thread then
// merges in several rounds, where seven have room for all the segments at once.
TEST(AttendingFar, RoundsOfSegmentsChangeNothing) {
  constexpr size_t kWidth = 512, kGroup = 48, kKeys = 1100;
  const KernelTable kernels = kernel_table(best_isa());
  KernelComparison source(kernels, 8);
  const std::vector<float> stored = source.random_floats(kKeys * kWidth, 0.5f);
  const std::vector<float> query = source.random_floats(kGroup * kWidth, 0.5f);
  const auto last_row = [&](size_t threads) {
    Bench bench(best_isa(), KvType::kF16, kWidth, kGroup, threads);
    const std::vector<float> row = part(stored, 0, kWidth);
    for (size_t key = 0; key < kKeys; ++key) {
      const std::vector<float> both = part(stored, key * kWidth, kWidth);
      bench.attend(key, query, both, both, {KeyRange{}});
    }
    return bench.attend(kKeys, query, row, row, causal(kKeys, 1));
  };
  EXPECT_TRUE(same_bits(last_row(1), last_row(7)));
}

}  // namespace
}  // namespace lockstep
