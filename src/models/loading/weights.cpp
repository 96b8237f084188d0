#include "models/loading/weights.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "formats/int4_tensor.h"

namespace lockstep {

Linear& Weights::add_matrix(const StoredTensor& stored, const RowOrder& order, const Matrix& matrix,
                            std::vector<float> bias) {
  parameters_ += matrix.outputs * matrix.inputs + bias.size();
  other_bytes_ += bias.size() * sizeof(float);
  Entry& entry = matrices_.emplace_back(Entry{{matrix}, {stored, order, matrix}, std::move(bias)});
  entry.linear.matrix.source = &entry.source;
  if (stored.packed && !stored.packed->order.empty()) {
    entry.linear.matrix.input_order = input_orders_.insert(stored.packed->order).first->data();
  }
  return entry.linear;
}

void Weights::assign_to_block(std::optional<size_t> block) {
  while (assigned_matrices_ < matrices_.size()) matrices_[assigned_matrices_++].block = block;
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

void Weights::add_replica(Weights& replica) {
  LOCKSTEP_CHECK(replica.matrices_.size() == matrices_.size());
  replicas_.push_back(&replica);
  replica.device_ = replicas_.size();
  replica.files_.clear();
}

void Weights::spread(std::span<const size_t> ends) {
  for (Entry& entry : matrices_) {
    entry.home = Home::kBackend;
    entry.device = device_of_block(ends, entry.block.value_or(SIZE_MAX));
  }
}

void Weights::offload(size_t device, size_t backend_bytes) {
  const auto is_outside_blocks = [&](const Entry& entry) {
    return entry.device == device && !entry.block;
  };
  size_t outside_blocks = 0;
  for (const Entry& entry : matrices_)
    outside_blocks += is_outside_blocks(entry) ? entry.linear.matrix.bytes() : 0;
  for (Entry& entry : matrices_) {
    if (is_outside_blocks(entry) && outside_blocks > backend_bytes) entry.home = Home::kHost;
  }

  size_t held = resident_bytes_on(device);
  for (const bool is_expert : {true, false}) {
    std::optional<size_t> last_moved;
    for (auto entry = matrices_.rbegin(); entry != matrices_.rend(); ++entry) {
      if (entry->device != device || !entry->block ||
          experts_.contains(&entry->linear) != is_expert)
        continue;
      if (held <= backend_bytes && entry->block != last_moved) break;
      entry->home = Home::kHost;
      held -= entry->linear.matrix.bytes();
      last_moved = entry->block;
    }
  }
}

bool Weights::is_head_offloaded() const {
  return std::ranges::any_of(
      matrices_, [](const Entry& entry) { return !entry.block && entry.home != Home::kBackend; });
}

size_t Weights::offloaded_layers(bool of_experts) const {
  std::set<size_t> blocks;
  for (const Entry& entry : matrices_) {
    if (entry.block && entry.home != Home::kBackend &&
        experts_.contains(&entry.linear) == of_experts)
      blocks.insert(*entry.block);
  }
  return blocks.size();
}

void Weights::upload_biases_and_orders() {
  std::map<const uint32_t*, const uint32_t*> uploaded;
  for (const std::vector<uint32_t>& order : input_orders_)
    uploaded[order.data()] = add_constant<uint32_t>(order);
  for (Entry& entry : matrices_) {
    entry.linear.matrix.input_order = uploaded[entry.linear.matrix.input_order];
    if (entry.bias.empty() || entry.device != device_) continue;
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
  std::vector<Weights*> copies = replicas_;
  copies.push_back(this);
  for (Weights* copy : copies) {
    for (size_t i = 0; i < matrices_.size(); ++i) {
      copy->matrices_[i].device = matrices_[i].device;
      copy->matrices_[i].home = matrices_[i].home;
    }
    copy->pack_matrices(end_round);
  }
  copy_tables(end_round);
  require_unchanged();
  for (Weights* copy : copies) copy->upload_biases_and_orders();
  for (Weights* copy : copies) copy->let_go_of_sources(*this);
  if (!needs_files()) files_.clear();
  is_loaded_ = true;
}

// Tables are in the host's memory, so all devices read the copies that `first` has made.
void Weights::let_go_of_sources(const Weights& first) {
  for (Entry& entry : matrices_) {
    if (entry.home != Home::kFile || entry.device != device_) entry.linear.matrix.source = nullptr;
  }
  for (size_t i = 0; i < tables_.size(); ++i) {
    const TableEntry& table = first.tables_[i];
    if (!table.stays_in_file) tables_[i].rows = {table.copy.data(), table.rows.size()};
  }
}

void Weights::pack_matrices(FunctionRef<void(size_t)> end_round) {
  const size_t resident = bytes_in(Home::kBackend, device_);
  const size_t total = resident + bytes_in(Home::kHost, device_);
  std::byte* in_backend =
      buffers_.emplace_back(backend_->allocate(resident, Memory::Pages::kHuge)).get();
  host_panels_ = Memory(total - resident, Memory::Pages::kHuge);
  std::byte* on_host = host_panels_.data();

  const size_t round_bytes = backend_->packing_bytes();
  std::vector<PanelRef> round;
  size_t planned = 0;
  size_t done = 0;
  for (Entry& entry : matrices_) {
    if (entry.home == Home::kFile || entry.device != device_) continue;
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
  return other_bytes_ + resident_bytes() + offloaded_bytes() + streamed_bytes();
}

size_t Weights::bytes_in(Home home, std::optional<size_t> device) const {
  size_t total = 0;
  for (const Entry& entry : matrices_) {
    if (entry.home == home && entry.device == device.value_or(entry.device))
      total += entry.linear.matrix.bytes();
  }
  return total;
}

std::vector<size_t> Weights::block_bytes(size_t blocks) const {
  std::vector<size_t> bytes(blocks);
  for (const Entry& entry : matrices_) {
    if (entry.block) bytes.at(*entry.block) += entry.linear.matrix.bytes();
  }
  return bytes;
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
