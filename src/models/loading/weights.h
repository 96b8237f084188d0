// The weights of a model: planned and checked first, then loaded in one go.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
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

// `ends` is as for Weights::spread().
inline size_t device_of_block(std::span<const size_t> ends, size_t block) {
  const auto later = std::ranges::upper_bound(ends, block);
  return later == ends.end() ? 0 : 1 + static_cast<size_t>(later - ends.begin());
}

// What it hands out stays in place for as long as it lives.
class Weights {
 public:
  Weights(const Checkpoint& checkpoint, std::shared_ptr<Backend> backend)
      : files_(checkpoint.files), backend_(std::move(backend)) {}

  [[nodiscard]] const std::shared_ptr<Backend>& backend() const { return backend_; }

  // `stored` has been checked against its shape. `bias` may be empty.
  Linear& add_matrix(const StoredTensor& stored, const RowOrder& order, const Matrix& matrix,
                     std::vector<float> bias);
  // Says which block the matrices since the last call belong to. The head's belongs to none.
  void assign_to_block(std::optional<size_t> block);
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
  // Gives these weights one more device. `replica` is the same weights, planned on that device's
  // back end, and lives as long as these do. They place and load it, and count what it holds as
  // their own.
  void add_replica(Weights& replica);
  // Gives the blocks before `ends[0]` to device 1, the next to device 2, and so on. Device 0 keeps
  // the rest. It undoes any earlier placement.
  void spread(std::span<const size_t> ends);
  // For a device with less room than its matrices need: moves routed experts to the host, the last
  // block's first, and then whole blocks. The head goes only if it would not fit alone.
  void offload(size_t device, size_t backend_bytes);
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
  [[nodiscard]] size_t resident_bytes_on(size_t device) const {
    return bytes_in(Home::kBackend, device);
  }
  [[nodiscard]] size_t offloaded_bytes() const { return bytes_in(Home::kHost); }
  [[nodiscard]] size_t streamed_bytes() const { return bytes_in(Home::kFile); }
  // Of the tables that load() copies, and of the embeddings whether or not it copies them.
  [[nodiscard]] size_t table_bytes() const;
  [[nodiscard]] size_t embedding_bytes() const;
  // Of each block's matrices, wherever they are.
  [[nodiscard]] std::vector<size_t> block_bytes(size_t blocks) const;
  // How many blocks have their routed experts outside the back end, and how many their other
  // matrices.
  [[nodiscard]] size_t offloaded_layers(bool of_experts) const;
  [[nodiscard]] bool is_head_offloaded() const;
  [[nodiscard]] size_t parameters() const { return parameters_; }
  [[nodiscard]] size_t widest_input() const;
  [[nodiscard]] std::vector<WeightType> matrix_types() const;

 private:
  enum class Home { kBackend, kHost, kFile };
  struct Entry {
    Linear linear;
    StoredMatrix source;
    std::vector<float> bias;
    std::optional<size_t> block;
    size_t device = 0;
    Home home = Home::kBackend;
  };

  struct TableEntry {
    std::span<const std::byte> rows;
    TableKind kind;
    bool stays_in_file = false;
    Memory copy;
  };

  [[nodiscard]] size_t bytes_in(Home home, std::optional<size_t> device = {}) const;
  void leave_in_files(Home home, size_t bytes);
  void pack_matrices(FunctionRef<void(size_t)> end_round);
  void copy_tables(FunctionRef<void(size_t)> end_round);
  void upload_biases_and_orders();
  void let_go_of_sources(const Weights& first);

  std::vector<std::shared_ptr<const MappedFile>> files_;
  std::shared_ptr<Backend> backend_;
  size_t device_ = 0;  // which this copy of the weights is for
  std::vector<Weights*> replicas_;
  std::vector<Buffer> buffers_;
  Memory host_panels_;
  std::deque<Entry> matrices_;
  size_t assigned_matrices_ = 0;
  std::deque<TableEntry> tables_;
  std::deque<Entry> fp8_tables_;
  std::set<std::vector<uint32_t>> input_orders_;
  std::set<const Linear*> experts_;
  size_t other_bytes_ = 0;
  size_t parameters_ = 0;
  bool is_loaded_ = false;
};

}  // namespace lockstep
