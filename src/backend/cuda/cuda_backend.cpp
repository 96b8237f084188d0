#include "backend/cuda/cuda_backend.h"

#include <mutex>

#include "backend/cpu/panels.h"
#include "backend/cuda/attention_launcher.h"
#include "backend/cuda/matmul_launcher.h"

namespace lockstep {
namespace cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::shared_ptr<Device> device, std::shared_ptr<ThreadPool> pool)
      : pool_(std::move(pool)), queue_(std::move(device)) {}

  Buffer allocate(size_t bytes, Memory::Pages /*pages*/) override {
    const std::lock_guard lock(mutex_);
    // The plan has no room for a buffer beside the one that it replaces, as a tower's next pass
    // does.
    queue_.release_retired();
    return {queue_.allocate(bytes), [this](std::byte* data) {
              const std::lock_guard later_lock(mutex_);
              queue_.retire(data);
            }};
  }
  // A GPU has no paging, so its memory stays with its pool.
  void discard(std::byte* /*data*/, size_t /*bytes*/) override {}
  void fill(std::byte* to, std::byte value, size_t bytes) override {
    move({nullptr, to, bytes, value});
  }
  void copy(const std::byte* from, std::byte* to, size_t bytes) override {
    move({from, to, bytes});
  }
  void upload(const void* from_host, void* to, size_t bytes) override {
    const std::lock_guard lock(mutex_);
    queue_.upload(from_host, to, bytes);
  }
  void download(const void* from, void* to_host, size_t bytes) override {
    const std::lock_guard lock(mutex_);
    queue_.download(from, to_host, bytes);
  }
  void upload_rows(const float* from_host, Rows to) override {
    const std::lock_guard lock(mutex_);
    const float* staged = queue_.stage<float>({from_host, to.count * to.width});
    launch(op::Scale{{const_cast<float*>(staged), to.count, to.width, to.width}, 1, to});
    queue_.send_if_long();
  }
  void finish() override { download(nullptr, nullptr, 0); }
  void require_working() const override { queue_.require_working(); }

  void reserve(size_t rows, size_t inputs) override {
    const std::lock_guard lock(mutex_);
    matmul_.reserve(rows, inputs);
  }
  void poison_scratch() override {
    const std::lock_guard lock(mutex_);
    matmul_.poison_scratch();
    attention_.poison_scratch();
  }

  // The panels are made on the host, and each run of neighbours is uploaded in one piece.
  void pack(std::span<const PanelRef> panels) override {
    std::vector<size_t> offsets = {0};
    for (const PanelRef& panel : panels)
      offsets.push_back(offsets.back() + panel.matrix->panel_bytes());
    const Memory packed(offsets.back(), Memory::Pages::kHuge);
    std::vector<std::vector<std::byte>> scratch(pool_->threads());
    pool_->run(panels.size(), [&](size_t i, size_t thread) {
      pack_panel(*panels[i].matrix, panels[i].index, scratch[thread], packed.data() + offsets[i]);
    });
    const auto place = [&](size_t i) { return panels[i].matrix->panel(panels[i].index); };
    for (size_t first = 0, end = 1; first < panels.size(); first = end++) {
      while (end < panels.size() && place(end) == place(first) + (offsets[end] - offsets[first]))
        ++end;
      upload(packed.data() + offsets[first], place(first), offsets[end] - offsets[first]);
    }
  }
  [[nodiscard]] size_t packing_bytes() const override { return 64 << 20; }

 private:
  void move(const MoveBytes& bytes) {
    const std::lock_guard lock(mutex_);
    move_bytes(queue_, bytes);
    queue_.send_if_long();
  }

  void compute(const Operation& operation) override {
    const std::lock_guard lock(mutex_);
    std::visit([this](const auto& each) { this->launch(each); }, operation);
    queue_.send_if_long();
  }

  template <class Arguments>
  void for_each_element(Rows rows, const Arguments& arguments) {
    queue_.launch(element_grid(rows.count, rows.width), arguments);
  }
  void launch(const op::Scale& op) { for_each_element(op.input, op); }
  void launch(const op::Blend& op) { for_each_element(op.x, op); }
  void launch(const op::Activate& op) { for_each_element(op.x, op); }
  void launch(const op::Gate& op) { for_each_element(op.x, op); }
  void launch(const op::SoftCap& op) { for_each_element(op.x, op); }
  void launch(const op::Clamp& op) { for_each_element(op.x, op); }
  void launch(const op::MixStreams& op) { for_each_element(op.output, op); }
  void launch(const op::Inject& op) { for_each_element(op.input, op); }
  void launch(const op::Normalise& op) { matmul_.launch(op); }
  void launch(const op::Project& op) { matmul_.launch(op); }
  void launch(const op::ProjectHeads& op) { matmul_.launch(op); }
  void launch(const op::FeedForward& op) { matmul_.launch(op); }
  void launch(const op::MixExperts& op) { matmul_.launch(op); }
  void launch(const op::Attend& op) { attention_.launch(op); }

  void launch(const op::Gather& op) {
    for_each_element(op.x.slice(0, 1), GatherRows{op.x, queue_.stage(op.rows), op.rows.size()});
  }

  void launch(const op::FillRotations& op) {
    for_each_element(
        op.output.columns(0, op.output.width / 2),
        FillRotations{op.frequencies, op.gain, op.lag, queue_.stage(op.positions), op.output});
  }

  void launch(const op::CheckFinite& op) {
    const uint32_t threads =
        to_u32(std::clamp<size_t>(round_up(op.x.width / 8, kWarpThreads), kWarpThreads, 1024));
    queue_.launch({to_u32(op.x.count), 1, threads, sizeof(uint32_t)}, op);
  }

  void launch(const op::GateByMatch& op) {
    queue_.launch({to_u32(op.keys.count), to_u32(op.keys.width / op.values.width), kWarpThreads},
                  op);
  }

  void launch(const op::Route& op) {
    Grid grid = element_grid(op.logits.count, op.logits.width);
    grid.blocks_y = 1;
    const RouteRows route = {op.logits, op.routing, op.choices};
    grid.shared_bytes = to_u32(3 * route.padded_experts() * sizeof(float));
    queue_.launch(grid, route);
  }

  // A file's rows go to the device as they are stored, and are decoded there.
  void launch(const op::LookUp& op) {
    const Matrix* matrix = op.table.shared;
    const WeightType type = matrix != nullptr ? matrix->type : op.table.type;
    DecodeRows decode = {type,    nullptr,   stored_bytes(type, op.output.width),
                         nullptr, op.output, op.accumulates};
    if (matrix != nullptr) {
      decode.data = matrix->data;
      decode.rows = queue_.stage(op.rows);
    } else {
      std::vector<std::byte> stored;
      for (const size_t row : op.rows) {
        const std::byte* first = op.table.stored_row(row, op.output.width);
        stored.insert(stored.end(), first, first + decode.row_bytes);
      }
      decode.data = queue_.stage<std::byte>(stored);
    }
    for_each_element(op.output, decode);
  }

  const StateSpan* stage_spans(std::span<const SpanView> spans) {
    std::vector<StateSpan> staged;
    for (const SpanView& span : spans) {
      staged.push_back({span.recurrent, to_u32(span.first_row), to_u32(span.rows),
                        to_u32(span.certain_rows()), to_u32(span.start.index)});
    }
    return queue_.stage<StateSpan>(staged);
  }

  const uint32_t* stage_span_of_each_row(std::span<const SpanView> spans) {
    std::vector<uint32_t> indices;
    for (size_t i = 0; i < spans.size(); ++i)
      indices.resize(spans[i].first_row + spans[i].rows, to_u32(i));
    return queue_.stage<uint32_t>(indices);
  }

  void launch(const op::Convolve& op) {
    const ConvolveRows convolve = {op.convolution, stage_spans(op.spans),
                                   stage_span_of_each_row(op.spans), op.input, op.output};
    for_each_element(op.output, convolve);
    for_each_element(op.input.slice(0, op.spans.size()), AdvanceConvolution{convolve});
  }

  void launch(const op::ConvolveDynamic& op) {
    for_each_element(op.output, ConvolveDynamically{op.convolution, stage_spans(op.spans),
                                                    stage_span_of_each_row(op.spans), op.input,
                                                    op.row_weights, op.output});
  }

  void launch(const op::Recur& op) {
    const Recurrence& recurrence = op.recurrence;
    const bool is_usual = recurrence.key_width == RecurStrips::kUsualKeyWidth;
    const size_t floats =
        RecurStrips::kStagedTokens * (2 * recurrence.key_width + 2 + kStripValues) +
        (is_usual ? 0 : recurrence.strip_floats());
    queue_.launch({to_u32(recurrence.value_heads * recurrence.strips()), to_u32(op.spans.size()),
                   kWarpThreads, to_u32(floats * sizeof(float))},
                  RecurStrips{recurrence, stage_spans(op.spans), op.queries, op.keys, op.values,
                              op.steps, op.rates},
                  is_usual ? 1 : 0);
  }

  std::shared_ptr<ThreadPool> pool_;
  // An engine may load its weights on one thread while another restores a session.
  std::mutex mutex_;
  Queue queue_;
  MatmulLauncher matmul_{queue_};
  AttentionLauncher attention_{queue_};
};

}  // namespace
}  // namespace cuda

std::shared_ptr<Backend> make_cuda_backend(std::shared_ptr<cuda::Device> device,
                                           std::shared_ptr<ThreadPool> pool) {
  return std::make_shared<cuda::CudaBackend>(std::move(device), std::move(pool));
}

size_t most_cuda_scratch_bytes(size_t rows, size_t inputs) {
  constexpr size_t kForExpertsAndLists = 256 << 20;
  return cuda::MatmulLauncher::scratch_bytes(rows, inputs) +
         2 * cuda::AttentionLauncher::kScratchBytes + kForExpertsAndLists;
}

}  // namespace lockstep
