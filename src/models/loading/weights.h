// The weights of a model: planned and checked first, then loaded in one go.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "backend/backend.h"
#include "base/function_ref.h"
#include "formats/checkpoint.h"
#include "lockstep/progress.h"
#include "models/loading/stored_matrix.h"

namespace lockstep {

enum class TableKind {
  kEmbedding,
  kSparse,  // can be larger than the rest of the model, and most of its rows are never read
};

// What it hands out stays in place for as long as it lives.
class Weights {
 public:
  Weights(const Checkpoint& checkpoint, std::shared_ptr<Backend> backend)
      : files_(checkpoint.files), backend_(std::move(backend)) {}

  [[nodiscard]] const std::shared_ptr<Backend>& backend() const { return backend_; }

  // `stored` has been checked against its shape. `bias` may be empty.
  Linear& add_matrix(const StoredTensor& stored, const RowOrder& order, const Matrix& matrix,
                     std::vector<float> bias, size_t layer);
  void mark_as_expert(const Linear* linear) { experts_.insert(linear); }
  // These give addresses in the back end. A constant does not count as a parameter of the model.
  const float* add_vector(std::span<const float> values);
  template <class T>
  const T* add_constant(std::span<const T> values) {
    return reinterpret_cast<const T*>(buffers_.emplace_back(backend_->upload_new(values)).get());
  }
  // Rows that are only looked up keep the file's layout, in the host's memory. Those of FP8 lie
  // apart from their scales, so they are read as a matrix that stays in its file.
  Table add_table(const StoredTensor& stored, TableKind kind = TableKind::kEmbedding);

  // Leaves in their files the matrices that would take resident_bytes() past `bytes`: routed
  // experts first, since a step reads only a few of those.
  void limit_panels(size_t bytes) { leave_in_files(Home::kBackend, bytes); }
  // For a back end with less room than the matrices need: moves routed experts to the host, the
  // last layer's first, and then whole layers. It undoes any earlier placement.
  void offload(size_t backend_bytes);
  // As limit_panels(), for offloaded_bytes().
  void limit_offloaded(size_t bytes) { leave_in_files(Home::kHost, bytes); }
  // Leaves the embeddings in their files unless they all fit in `bytes`. Sparse tables always stay.
  void limit_tables(size_t bytes);
  // Has the back end pack the rest, letting go of the file's pages as it goes. If nothing is left
  // in the files, it then closes them. Raises kSystem if they have changed.
  void load(const ProgressCallback& progress);

  // Whether anything is still read from the files after load().
  [[nodiscard]] bool needs_files() const;
  // Raises kSystem if a file that is still open has changed. Nothing that was computed since the
  // last call can then be trusted.
  void require_unchanged() const { lockstep::require_unchanged(files_); }

  [[nodiscard]] size_t bytes() const;
  [[nodiscard]] size_t bytes_outside_experts() const;  // of the matrices alone
  // Of the panels that load() makes in the back end and on the host, and of the matrices that it
  // leaves in their files.
  [[nodiscard]] size_t resident_bytes() const { return bytes_in(Home::kBackend); }
  [[nodiscard]] size_t offloaded_bytes() const { return bytes_in(Home::kHost); }
  [[nodiscard]] size_t streamed_bytes() const { return bytes_in(Home::kFile); }
  // Of the tables that load() copies, and of the embeddings whether or not it copies them.
  [[nodiscard]] size_t table_bytes() const;
  [[nodiscard]] size_t embedding_bytes() const;
  // How many layers have their routed experts outside the back end, and how many their other
  // matrices.
  [[nodiscard]] size_t offloaded_layers(bool of_experts) const;
  [[nodiscard]] size_t parameters() const { return parameters_; }
  [[nodiscard]] size_t widest_input() const;
  [[nodiscard]] std::vector<WeightType> matrix_types() const;

 private:
  enum class Home { kBackend, kHost, kFile };
  struct Entry {
    Linear linear;
    StoredMatrix source;
    std::vector<float> bias;
    size_t layer;
    Home home = Home::kBackend;
  };

  struct TableEntry {
    std::span<const std::byte> rows;
    TableKind kind;
    bool stays_in_file = false;
    Memory copy;
  };

  [[nodiscard]] size_t bytes_in(Home home) const;
  void leave_in_files(Home home, size_t bytes);
  void pack_matrices(FunctionRef<void(size_t)> end_round);
  void copy_tables(FunctionRef<void(size_t)> end_round);
  void upload_biases_and_orders();

  std::vector<std::shared_ptr<const MappedFile>> files_;
  std::shared_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
  Memory host_panels_;
  std::deque<Entry> matrices_;
  std::deque<TableEntry> tables_;
  std::deque<Entry> fp8_tables_;
  std::set<std::vector<uint32_t>> input_orders_;
  std::set<const Linear*> experts_;
  size_t other_bytes_ = 0;
  size_t parameters_ = 0;
  bool is_loaded_ = false;
};

}  // namespace lockstep
