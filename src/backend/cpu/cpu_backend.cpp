#include "backend/cpu/cpu_backend.h"

#include <optional>

#include "backend/cpu/attention_driver.h"
#include "backend/cpu/index_driver.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/matmul_driver.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/recurrence_driver.h"
#include "backend/cpu/routing.h"
#include "backend/cpu/row_tasks.h"

namespace lockstep {
namespace {

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(const KernelTable& kernels, std::shared_ptr<ThreadPool> pool)
      : kernels_(kernels),
        pool_(std::move(pool)),
        attention_(kernels, *pool_),
        index_(kernels, *pool_),
        spare_strips_(pool_->threads()) {}

  void reserve(size_t rows, size_t inputs) override {
    if (matmul_ && rows <= max_rows_ && inputs <= max_inputs_) return;
    max_rows_ = std::max(max_rows_, rows);
    max_inputs_ = std::max(max_inputs_, inputs);
    matmul_.emplace(kernels_, *pool_, max_rows_, max_inputs_);
  }

  void poison_scratch() override {
    if (matmul_) matmul_->poison_scratch();
    attention_.poison_scratch();
  }

  void pack(std::span<const PanelRef> panels) override {
    std::vector<std::vector<std::byte>> scratch(pool_->threads());
    pool_->run(panels.size(), [&](size_t i, size_t thread) {
      const auto [matrix, index] = panels[i];
      pack_panel(*matrix, index, scratch[thread], matrix->panel(index));
    });
  }
  [[nodiscard]] size_t packing_bytes() const override {
    return pool_->threads() * Backend::packing_bytes();
  }

 private:
  void compute(const Operation& operation) override {
    std::visit([this](const auto& each) { this->dispatch(each); }, operation);
  }

  void dispatch(const op::LookUp& op) { matmul_->look_up(op); }
  void dispatch(const op::Project& op) { matmul_->project(op.input, op.norm, op.projections); }
  void dispatch(const op::ProjectHeads& op) { matmul_->project_heads(op); }
  void dispatch(const op::FeedForward& op) {
    matmul_->feed_forward(op.input, op.norm, op.hidden, op.down);
  }
  void dispatch(const op::MixExperts& op) { matmul_->mix_experts(op); }
  void dispatch(const op::Convolve& op) { run_convolution(kernels_, *pool_, op); }
  void dispatch(const op::Recur& op) { run_recurrence(kernels_, *pool_, op, spare_strips_); }

  void dispatch(const op::Attend& op) {
    if (!op.selected.empty()) return attend_to_listed_keys(op);
    if (op.index == nullptr) return attention_.run(op);
    index_.prepare(op);
    attention_.run(op, op.index->dense_end());
    if (op.queries.width == 0) return;
    index_.select(op, [&](std::span<const Selection> rows) { attention_.run_selected(op, rows); });
  }

  void attend_to_listed_keys(const op::Attend& op) {
    attention_.run(op, Position());
    std::vector<Selection> rows;
    rows.reserve(op.selected.size());
    for (size_t row = 0; row < op.selected.size(); ++row)
      rows.push_back({&span_of_row(op.spans, row), row, op.selected[row]});
    attention_.run_selected(op, rows);
  }

  // The other operations work on each row alone, so they need no driver.
  void for_rows(size_t rows, FunctionRef<void(size_t)> work) {
    for_each_row(*pool_, rows, [&](size_t row, size_t /*thread*/) { work(row); });
  }

  // x += factor * y, with the product rounded first.
  void add_scaled(float* x, const float* y, float factor, size_t count) const {
    constexpr size_t kPiece = 1024;
    float product[kPiece];
    for (size_t first = 0; first < count; first += kPiece) {
      const size_t size = std::min(kPiece, count - first);
      std::copy_n(y + first, size, product);
      kernels_.scale(product, factor, size);
      kernels_.add(x + first, product, size);
    }
  }

  static void dispatch(const op::Gather& op) {
    for (size_t i = 0; i < op.rows.size(); ++i) {
      if (op.rows[i] != i) std::copy_n(op.x[op.rows[i]], op.x.width, op.x[i]);
    }
  }

  void dispatch(const op::FillRotations& op) {
    const size_t pairs = op.output.width / 2;
    for_rows(op.positions.size(), [&](size_t row) {
      for (size_t i = 0; i < pairs; ++i) {
        const auto [sine, cosine] =
            definitions::rotation(op.positions[row], op.lag, op.frequencies[i]);
        op.output[row][i] = static_cast<float>(cosine) * op.gain;
        op.output[row][pairs + i] = static_cast<float>(sine) * op.gain;
      }
    });
  }

  void dispatch(const op::Normalise& op) {
    for_rows(op.input.count, [&](size_t row) {
      for (size_t at = 0; at < op.input.width; at += op.group_width()) {
        apply_norm(kernels_, op.norm.from(op.weights == GroupWeights::kOwn ? at : 0),
                   op.input[row] + at, op.group_width(), op.output[row] + at);
      }
    });
  }

  void dispatch(const op::Scale& op) {
    for_rows(op.input.count, [&](size_t row) {
      if (op.output.data != op.input.data)
        std::copy_n(op.input[row], op.input.width, op.output[row]);
      kernels_.scale(op.output[row], op.factor, op.input.width);
    });
  }

  void dispatch(const op::Blend& op) {
    for_rows(op.x.count, [&](size_t row) {
      kernels_.scale(op.x[row], op.x_scale, op.x.width);
      add_scaled(op.x[row], op.y[row], op.y_scale, op.x.width);
    });
  }

  void dispatch(const op::Activate& op) {
    for_rows(op.x.count,
             [&](size_t row) { kernels_.activate(op.activation, op.x[row], op.x.width); });
  }

  void dispatch(const op::Gate& op) {
    for_rows(op.x.count, [&](size_t row) {
      kernels_.activate(op.activation, op.gate[row], op.gate.width);
      if (op.gate.width == op.x.width)
        return kernels_.multiply_by(op.x[row], op.gate[row], op.x.width);
      const size_t part = op.x.width / op.gate.width;
      for (size_t i = 0; i < op.gate.width; ++i)
        kernels_.scale(op.x[row] + i * part, op.gate[row][i], part);
    });
  }

  void dispatch(const op::SoftCap& op) {
    for_rows(op.x.count, [&](size_t row) {
      kernels_.scale(op.x[row], 1.0f / op.cap, op.x.width);
      kernels_.activate(Activation::kTanh, op.x[row], op.x.width);
      kernels_.scale(op.x[row], op.cap, op.x.width);
    });
  }

  void dispatch(const op::Clamp& op) {
    for_rows(op.x.count,
             [&](size_t row) { kernels_.limit(op.x[row], op.low, op.high, op.x.width); });
  }

  void dispatch(const op::CheckFinite& op) {
    for_rows(op.x.count, [&](size_t row) {
      op.verdicts[row][0] = kernels_.all_finite(op.x[row], op.x.width) ? 1 : 0;
    });
  }

  void dispatch(const op::MixStreams& op) {
    const size_t width = op.output.width;
    const size_t all = op.streams.width;
    const size_t streams = all / width;
    for_rows(op.streams.count, [&](size_t row) {
      float* terms = op.gates[row];
      kernels_.activate(Activation::kSigmoid, terms, all);
      kernels_.multiply_by(terms, op.streams[row], all);
      for (size_t at = width; at < all; at += width) kernels_.add(terms, terms + at, width);
      kernels_.scale(terms, 1.0f / static_cast<float>(streams), width);
      std::copy_n(terms, width, op.output[row]);
    });
  }

  void dispatch(const op::Inject& op) {
    for_rows(op.input.count, [&](size_t row) {
      for (size_t stream = 0; stream < op.gates.width; ++stream) {
        add_scaled(op.streams[row] + stream * op.input.width, op.input[row],
                   2 * maths::sigmoid(op.gates[row][stream]), op.input.width);
      }
    });
  }

  void dispatch(const op::GateByMatch& op) {
    const size_t width = op.values.width;
    for_rows(op.keys.count, [&](size_t row) {
      for (size_t at = 0; at < op.keys.width; at += width) {
        float* key = op.keys[row] + at;
        kernels_.multiply_by(key, op.queries[row] + at, width);
        float sums[kPartialSums] = {};
        for (size_t i = 0; i < width; i += kPartialSums)
          kernels_.add(sums, key + i, std::min(kPartialSums, width - i));
        std::copy_n(op.values[row], width, key);
        kernels_.scale(key, definitions::match_gate(definitions::add_partial_sums(sums), width),
                       width);
      }
    });
  }

  void dispatch(const op::Route& op) {
    for_rows(op.logits.count, [&](size_t row) {
      route(kernels_, op.routing, {op.logits[row], op.logits.width}, op.choices[row]);
    });
  }

  void dispatch(const op::ConvolveDynamic& op) {
    const DynamicConvolution& convolution = op.convolution;
    const size_t channels = op.input.width;
    const size_t groups = channels / convolution.group_channels;
    for_rows(op.input.count, [&](size_t row) {
      const size_t taps =
          std::min(convolution.taps, row - span_of_row(op.spans, row).first_row + 1);
      for (size_t i = 0; i < channels; ++i) {
        float sum = 0;
        for (size_t tap = 0; tap < taps; ++tap) {
          const float own = op.row_weights[row][tap * groups + i / convolution.group_channels];
          sum += (convolution.weights[tap * channels + i] + own) * op.input[row - tap][i];
        }
        op.output[row][i] = sum;
      }
    });
  }

  KernelTable kernels_;
  std::shared_ptr<ThreadPool> pool_;
  size_t max_rows_ = 0;
  size_t max_inputs_ = 0;
  std::optional<MatmulDriver> matmul_;
  AttentionDriver attention_;
  IndexDriver index_;
  std::vector<Memory> spare_strips_;
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(Isa isa, std::shared_ptr<ThreadPool> pool) {
  return std::make_shared<CpuBackend>(kernel_table(isa), std::move(pool));
}

size_t most_cpu_scratch_bytes(size_t rows, size_t inputs, size_t threads) {
  constexpr size_t kThreadBytes = 3 << 19;  // attention's partials and gathered keys
  return MatmulDriver::scratch_bytes(rows, inputs, threads) + kSelectionBytes +
         threads * (kThreadBytes + 3 * Rows::stride_for(inputs) * sizeof(float));
}

}  // namespace lockstep
