// The weights of a model: planned and checked first, then loaded in one go.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "formats/checkpoint.h"
#include "kernels/operations.h"
#include "lockstep/progress.h"

namespace lockstep {

// Where a matrix's rows are in a stored tensor.
struct RowOrder {
  size_t first = 0;         // of a tensor that holds several matrices
  bool transposed = false;  // the tensor is [inputs, outputs]
  // If not zero, the width of heads whose rotary pairs are adjacent rows, as in GGUF's llama. They
  // are put back into halves, so that both formats give the same bits.
  size_t paired_head_width = 0;
  // If not zero, runs of this many rows alternate with as many of another matrix.
  size_t alternating_rows = 0;

  [[nodiscard]] size_t stored_row(size_t output) const;
};

// What it hands out stays in place for as long as it lives.
class Weights {
 public:
  explicit Weights(const Checkpoint& checkpoint) : files_(checkpoint.files) {}

  // The matrix has no data until load(). `stored` has been checked against its shape.
  Linear& add_matrix(const StoredTensor& stored, const RowOrder& order, const Matrix& matrix);
  const float* add_vector(std::vector<float> values);
  // Rows that are only looked up stay in the file.
  Table add_table(const StoredTensor& stored);

  // Repacks every matrix into panels, letting go of the file's pages as it goes.
  void load(ThreadPool& pool, const ProgressCallback& progress);

  [[nodiscard]] size_t bytes() const;
  [[nodiscard]] size_t parameters() const { return parameters_; }
  [[nodiscard]] size_t widest_input() const;
  // The bytes of matrices of each WeightType.
  [[nodiscard]] std::array<size_t, kWeightTypes.size()> bytes_by_type() const;

 private:
  struct Entry {
    Linear linear;
    StoredTensor stored;
    RowOrder order;
  };

  static void load_panel(const Entry& entry, size_t panel, std::vector<std::byte>& scratch);

  std::vector<std::shared_ptr<const MappedFile>> files_;
  std::deque<Entry> matrices_;
  std::deque<std::vector<float>> vectors_;
  Memory panels_;
  size_t other_bytes_ = 0;
  size_t parameters_ = 0;
};

}  // namespace lockstep
