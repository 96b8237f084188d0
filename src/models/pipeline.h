// The part of a step that runs on a model's further devices. They work in turn, and the residual
// stream passes from one to the next through the host, so no device reads another's memory.
#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "models/model.h"
#include "state/span.h"

namespace lockstep {

// It does nothing for a model on one device.
class Pipeline {
 public:
  Pipeline(const Model& model, size_t max_rows);

  // How many of the model's first layers it runs.
  [[nodiscard]] size_t layers() const { return stages_.empty() ? 0 : stages_.back().end_layer; }

  // Starts a step. `rows` and `residual` are the first device's.
  void begin(std::span<const Span> step, const StepRows& rows, Rows residual);
  // Runs one of those layers, to whose device it first moves the residual stream.
  void run(size_t layer);
  // Brings the residual stream back to the first device, if it is elsewhere.
  void fetch() { move_residual_to(nullptr); }
  // As DraftTape::replay(), with the first device's spans.
  void replay(std::span<const SpanView> accepted, const StatePools& pools);
  void poison_scratch();

 private:
  // One device's layers and activations.
  struct DeviceStage {
    DeviceStage(const Model& model, size_t index, size_t max_rows);

    // Makes `spans` the same spans, with this device's addresses.
    void translate(std::span<const SpanView> given, const StatePools& pools);

    const Model& replica;
    size_t device;
    size_t end_layer;
    DraftTape tape;
    RowBuffer residual;
    RowBuffer embeddings;
    RowBuffer branch;
    RowBuffer rotations;
    RowBuffer scratch;
    std::vector<std::byte*> pages;
    std::vector<SpanView> spans;
  };

  void download(Backend& backend, Rows rows);
  void upload(Backend& backend, Rows rows) const;
  // Null stands for the first device.
  void move_residual_to(DeviceStage* stage);

  const Model& model_;
  std::deque<DeviceStage> stages_;
  const StepRows* step_ = nullptr;
  Rows first_residual_;
  DeviceStage* holder_ = nullptr;  // of the residual stream
  std::vector<float> carried_;     // rows on their way, with the gaps between them
};

}  // namespace lockstep
