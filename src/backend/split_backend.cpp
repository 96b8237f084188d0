#include "backend/split_backend.h"

#include <algorithm>
#include <deque>

#include "base/error.h"

namespace lockstep {
namespace {

bool is_on_device(const Matrix& matrix) { return matrix.data != nullptr && !matrix.is_on_host; }

bool is_on_device(const Linear* linear) {
  return linear == nullptr || is_on_device(linear->matrix);
}

bool is_on_device(const Expert& expert) {
  return is_on_device(expert.hidden.gate) && is_on_device(expert.hidden.up) &&
         is_on_device(expert.down);
}

// One operation's views, as the host's back end needs them.
class HostViews {
 public:
  explicit HostViews(Backend& device) : device_(device) {}

  Rows room_like(Rows rows) {
    return {floats_.emplace_back(rows.count * rows.width).data(), rows.count, rows.width,
            rows.width};
  }
  Rows copy_of(Rows rows) {
    const Rows copy = room_like(rows);
    device_.download_rows(rows, copy.data);
    return copy;
  }

  // A matrix that is packed on the device is read from its source again. Layers are placed whole,
  // so that does not happen to a model's, which lose their sources once they are packed.
  const Linear* copy_of(const Linear* linear) {
    if (linear == nullptr) return nullptr;
    Linear& copy = linears_.emplace_back(*linear);
    Matrix& matrix = copy.matrix;
    if (!matrix.is_on_host) matrix.data = nullptr;
    LOCKSTEP_CHECK(matrix.data != nullptr || matrix.source != nullptr);
    copy.bias = copy.host_bias;
    if (matrix.input_order != nullptr) {
      uint32_t* order = orders_.emplace_back(matrix.inputs).data();
      device_.download(matrix.input_order, order, matrix.inputs * sizeof(uint32_t));
      matrix.input_order = order;
    }
    return &copy;
  }
  Expert copy_of(Expert expert) {
    for (const Linear** part : {&expert.hidden.gate, &expert.hidden.up, &expert.down})
      *part = copy_of(*part);
    return expert;
  }

 private:
  Backend& device_;
  std::deque<std::vector<float>> floats_;
  std::deque<std::vector<uint32_t>> orders_;
  std::deque<Linear> linears_;
};

class SplitBackend final : public Backend {
 public:
  SplitBackend(std::shared_ptr<Backend> device, std::shared_ptr<Backend> host)
      : device_(std::move(device)), host_(std::move(host)) {}

  Buffer allocate(size_t bytes, Memory::Pages pages) override {
    return device_->allocate(bytes, pages);
  }
  void discard(std::byte* data, size_t bytes) override { device_->discard(data, bytes); }
  void fill(std::byte* to, std::byte value, size_t bytes) override {
    device_->fill(to, value, bytes);
  }
  void copy(const std::byte* from, std::byte* to, size_t bytes) override {
    device_->copy(from, to, bytes);
  }
  void upload(const void* from_host, void* to, size_t bytes) override {
    device_->upload(from_host, to, bytes);
  }
  void download(const void* from, void* to_host, size_t bytes) override {
    device_->download(from, to_host, bytes);
  }
  void upload_rows(const float* from_host, Rows to) override {
    device_->upload_rows(from_host, to);
  }
  void finish() override { device_->finish(); }
  void require_working() const override { device_->require_working(); }

  void reserve(size_t rows, size_t inputs) override {
    device_->reserve(rows, inputs);
    host_->reserve(rows, inputs);
  }
  void poison_scratch() override {
    device_->poison_scratch();
    host_->poison_scratch();
  }

  void pack(std::span<const PanelRef> panels) override {
    std::vector<PanelRef> each[2];
    for (const PanelRef& panel : panels) each[panel.matrix->is_on_host ? 1 : 0].push_back(panel);
    device_->pack(each[0]);
    host_->pack(each[1]);
  }
  [[nodiscard]] size_t packing_bytes() const override { return device_->packing_bytes(); }

 private:
  void compute(const Operation& operation) override {
    std::visit([this](const auto& each) { this->dispatch(each); }, operation);
  }

  // The norm's weights are on the device, so it is applied there.
  Rows normed_input(HostViews& views, Rows input, const Norm* norm) {
    if (norm == nullptr) return views.copy_of(input);
    const Rows normed = staging_.fit(*device_, input.count, input.width);
    device_->run(op::Normalise{input, *norm, normed});
    return views.copy_of(normed);
  }

  void deliver(Rows result, Rows output, bool accumulates) {
    if (!accumulates) return device_->upload_rows(result.data, output);
    const Rows addend = staging_.fit(*device_, output.count, output.width);
    device_->upload_rows(result.data, addend);
    device_->run(op::Blend{output, 1, addend, 1});
  }

  // An operation stays on the device, unless some of its matrices are not there.
  void dispatch(const auto& op) { device_->run(op); }

  void dispatch(const op::LookUp& op) {
    const Matrix* matrix = op.table.shared;
    if (matrix == nullptr || is_on_device(*matrix)) return device_->run(op);
    HostViews views(*device_);
    const Rows result = views.room_like(op.output);
    host_->run(op::LookUp{op.table, op.rows, result});
    deliver(result, op.output, op.accumulates);
  }

  void dispatch(const op::Project& op) {
    const auto stays = [](const Projection& each) { return is_on_device(each.linear); };
    if (std::ranges::all_of(op.projections, stays)) return device_->run(op);
    HostViews views(*device_);
    std::vector<Projection> on_device;
    std::vector<Projection> on_host;
    for (const Projection& each : op.projections) {
      if (stays(each))
        on_device.push_back(each);
      else
        on_host.push_back(
            {views.copy_of(each.linear), views.room_like(each.output), false, each.scale});
    }
    host_->run(op::Project{normed_input(views, op.input, op.norm), nullptr, on_host});
    device_->run(op::Project{op.input, op.norm, on_device});
    auto result = on_host.begin();
    for (const Projection& each : op.projections) {
      if (!stays(each)) deliver((result++)->output, each.output, each.accumulates);
    }
  }

  void dispatch(const op::ProjectHeads& op) {
    if (std::ranges::all_of(op.heads, [](const Linear* each) { return is_on_device(each); }))
      return device_->run(op);
    HostViews views(*device_);
    std::vector<const Linear*> heads;
    heads.reserve(op.heads.size());
    for (const Linear* each : op.heads) heads.push_back(views.copy_of(each));
    const Rows result = views.room_like(op.output);
    host_->run(op::ProjectHeads{views.copy_of(op.input), heads, result});
    deliver(result, op.output, false);
  }

  void dispatch(const op::FeedForward& op) {
    if (is_on_device({op.hidden, op.down.linear})) return device_->run(op);
    HostViews views(*device_);
    const Expert copy = views.copy_of(Expert{op.hidden, op.down.linear});
    const Rows result = views.room_like(op.down.output);
    host_->run(op::FeedForward{normed_input(views, op.input, op.norm),
                               nullptr,
                               copy.hidden,
                               {copy.down, result, false, op.down.scale}});
    deliver(result, op.down.output, op.down.accumulates);
  }

  void dispatch(const op::MixExperts& op) {
    if (std::ranges::all_of(op.experts, [](const Expert& each) { return is_on_device(each); }))
      return device_->run(op);
    HostViews views(*device_);
    std::vector<Expert> experts;
    experts.reserve(op.experts.size());
    for (const Expert& each : op.experts) experts.push_back(views.copy_of(each));
    const Rows result = views.room_like(op.output);
    host_->run(op::MixExperts{views.copy_of(op.input), views.copy_of(op.choices), experts, result});
    deliver(result, op.output, false);
  }

  std::shared_ptr<Backend> device_;
  std::shared_ptr<Backend> host_;
  RowBuffer staging_;
};

}  // namespace

std::shared_ptr<Backend> make_split_backend(std::shared_ptr<Backend> device,
                                            std::shared_ptr<Backend> host) {
  return std::make_shared<SplitBackend>(std::move(device), std::move(host));
}

}  // namespace lockstep
