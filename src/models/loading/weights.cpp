#include "models/loading/weights.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/float_mode.h"
#include "formats/int4_tensor.h"

namespace lockstep {

Linear& Weights::add_matrix(const StoredTensor& stored, const RowOrder& order, const Matrix& matrix,
                            std::vector<float> bias, size_t layer) {
  parameters_ += matrix.outputs * matrix.inputs + bias.size();
  other_bytes_ += bias.size() * sizeof(float);
  Entry& entry =
      matrices_.emplace_back(Entry{{matrix}, {stored, order, matrix}, std::move(bias), layer});
  entry.linear.matrix.source = &entry.source;
  if (stored.packed && !stored.packed->order.empty()) {
    entry.linear.matrix.input_order = input_orders_.insert(stored.packed->order).first->data();
  }
  return entry.linear;
}

const float* Weights::add_vector(std::span<const float> values) {
  other_bytes_ += values.size() * sizeof(float);
  parameters_ += values.size();
  return add_constant(values);
}

Table Weights::add_table(const StoredTensor& stored, TableKind kind) {
  other_bytes_ += stored.bytes.size();
  parameters_ += element_count("", stored.shape);
  if (stored.fp8) {
    const size_t width = stored.shape.back();
    const Matrix shape = {*stored.type, stored.bytes.size() / width, width};
    Entry& entry = fp8_tables_.emplace_back(Entry{{shape}, {stored, {}, shape}});
    entry.linear.matrix.source = &entry.source;
    return {.shared = &entry.linear.matrix};
  }
  tables_.push_back({std::as_bytes(std::span(stored.bytes)), kind, kind == TableKind::kSparse});
  return {.type = *stored.type, .stored = &tables_.back().rows};
}

void Weights::limit_tables(size_t bytes) {
  const bool embeddings_fit = embedding_bytes() <= bytes;
  for (TableEntry& table : tables_) {
    if (table.kind == TableKind::kEmbedding) table.stays_in_file = !embeddings_fit;
  }
}

void Weights::leave_in_files(Home home, size_t bytes) {
  for (const bool is_expert : {false, true}) {
    for (Entry& entry : matrices_) {
      if (entry.home != home || experts_.contains(&entry.linear) != is_expert) continue;
      const size_t size = entry.linear.matrix.bytes();
      if (size > bytes) entry.home = Home::kFile;
      if (size <= bytes) bytes -= size;
    }
  }
}

// The head was added with the first layer, so it is the last to go.
void Weights::offload(size_t backend_bytes) {
  for (Entry& entry : matrices_) entry.home = Home::kBackend;
  size_t held = resident_bytes();
  for (const bool is_expert : {true, false}) {
    std::optional<size_t> last_moved;
    for (auto entry = matrices_.rbegin(); entry != matrices_.rend(); ++entry) {
      if (experts_.contains(&entry->linear) != is_expert) continue;
      if (held <= backend_bytes && entry->layer != last_moved) break;
      entry->home = Home::kHost;
      held -= entry->linear.matrix.bytes();
      last_moved = entry->layer;
    }
  }
}

size_t Weights::offloaded_layers(bool of_experts) const {
  std::set<size_t> layers;
  for (const Entry& entry : matrices_) {
    if (entry.home != Home::kBackend && experts_.contains(&entry.linear) == of_experts)
      layers.insert(entry.layer);
  }
  return layers.size();
}

void Weights::upload_biases_and_orders() {
  std::map<const uint32_t*, const uint32_t*> uploaded;
  for (const std::vector<uint32_t>& order : input_orders_)
    uploaded[order.data()] = add_constant<uint32_t>(order);
  for (Entry& entry : matrices_) {
    entry.linear.matrix.input_order = uploaded[entry.linear.matrix.input_order];
    if (entry.bias.empty()) continue;
    entry.linear.bias = add_constant<float>(entry.bias);
    entry.linear.host_bias = entry.bias.data();
  }
}

void Weights::load(const ProgressCallback& progress) {
  if (is_loaded_) return;
  const StandardFloatMode float_mode;
  const size_t total = resident_bytes() + offloaded_bytes() + table_bytes();
  size_t done = 0;
  // Each round lets go of the part of the files that it has read, which keeps the peak low.
  const auto end_round = [&](size_t bytes) {
    for (const auto& file : files_) file->release(file->bytes());
    done += bytes;
    if (progress) progress({"loading", done, total, ProgressUnit::kBytes});
  };
  require_unchanged();
  pack_matrices(end_round);
  copy_tables(end_round);
  require_unchanged();
  upload_biases_and_orders();

  for (Entry& entry : matrices_) {
    if (entry.home != Home::kFile) entry.linear.matrix.source = nullptr;
  }
  for (TableEntry& table : tables_) {
    if (!table.stays_in_file) table.rows = {table.copy.data(), table.rows.size()};
  }
  if (!needs_files()) files_.clear();
  is_loaded_ = true;
}

void Weights::pack_matrices(FunctionRef<void(size_t)> end_round) {
  const size_t total = resident_bytes() + offloaded_bytes();
  std::byte* in_backend =
      buffers_.emplace_back(backend_->allocate(resident_bytes(), Memory::Pages::kHuge)).get();
  host_panels_ = Memory(offloaded_bytes(), Memory::Pages::kHuge);
  std::byte* on_host = host_panels_.data();

  const size_t round_bytes = backend_->packing_bytes();
  std::vector<PanelRef> round;
  size_t planned = 0;
  size_t done = 0;
  for (Entry& entry : matrices_) {
    if (entry.home == Home::kFile) continue;
    Matrix& matrix = entry.linear.matrix;
    matrix.is_on_host = entry.home == Home::kHost;
    std::byte*& next = matrix.is_on_host ? on_host : in_backend;
    matrix.data = std::exchange(next, next + matrix.bytes());
    for (size_t panel = 0; panel < matrix.panels(); ++panel) {
      round.push_back({&matrix, panel});
      planned += matrix.panel_bytes();
      if (planned - done < round_bytes && planned < total) continue;
      backend_->pack(round);
      round.clear();
      end_round(planned - done);
      done = planned;
    }
  }
}

void Weights::copy_tables(FunctionRef<void(size_t)> end_round) {
  constexpr size_t kRoundBytes = 4 << 20;
  for (TableEntry& table : tables_) {
    if (table.stays_in_file) continue;
    table.copy = Memory(table.rows.size(), table.rows.size() < kRoundBytes ? Memory::Pages::kSmall
                                                                           : Memory::Pages::kHuge);
    for (size_t first = 0; first < table.rows.size(); first += kRoundBytes) {
      const size_t bytes = std::min(kRoundBytes, table.rows.size() - first);
      std::copy_n(&table.rows[first], bytes, table.copy.data() + first);
      end_round(bytes);
    }
  }
}

bool Weights::needs_files() const {
  return streamed_bytes() > 0 || !fp8_tables_.empty() ||
         std::ranges::any_of(tables_, &TableEntry::stays_in_file);
}

size_t Weights::bytes_outside_experts() const {
  size_t total = 0;
  for (const Entry& entry : matrices_)
    total += experts_.contains(&entry.linear) ? 0 : entry.linear.matrix.bytes();
  return total;
}

size_t Weights::table_bytes() const {
  size_t total = 0;
  for (const TableEntry& table : tables_) total += table.stays_in_file ? 0 : table.rows.size();
  return total;
}

size_t Weights::embedding_bytes() const {
  size_t total = 0;
  for (const TableEntry& table : tables_)
    total += table.kind == TableKind::kEmbedding ? table.rows.size() : 0;
  return total;
}

size_t Weights::bytes() const {
  size_t total = other_bytes_;
  for (const Entry& entry : matrices_) total += entry.linear.matrix.bytes();
  return total;
}

size_t Weights::bytes_in(Home home) const {
  size_t total = 0;
  for (const Entry& entry : matrices_)
    total += entry.home == home ? entry.linear.matrix.bytes() : 0;
  return total;
}

size_t Weights::widest_input() const {
  size_t widest = 0;
  for (const Entry& entry : matrices_) widest = std::max(widest, entry.linear.matrix.inputs);
  return widest;
}

std::vector<WeightType> Weights::matrix_types() const {
  std::set<WeightType> types;
  for (const Entry& entry : matrices_) types.insert(entry.linear.matrix.type);
  return {types.begin(), types.end()};
}

}  // namespace lockstep
