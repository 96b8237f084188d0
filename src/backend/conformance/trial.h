// One seeded trial of an operation: it makes the inputs in a back end's memory, and collects the
// results. The same seed gives every back end the same inputs.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "backend/backend.h"
#include "base/random.h"

namespace lockstep::conformance {

struct LinearShape {
  WeightType type;
  size_t outputs;
  size_t inputs;
  bool has_float_inputs = false;  // even if the type is quantised
  bool has_bias = false;
  bool is_reordered = false;
  bool stays_in_file = false;
  bool has_scale = false;
  bool takes_bfloat = false;
};

class Trial {
 public:
  Trial(Backend& backend, uint64_t seed);

  Backend& backend() { return backend_; }
  Random& random() { return random_; }
  void run(const Operation& operation);

  // The rows are unaligned, and lie between margins that no operation may touch.
  Rows rows(size_t count, size_t width, float magnitude = 1);
  Rows rows(const std::vector<float>& values, size_t width);
  void set(Rows rows, size_t row, size_t column, float value);
  std::vector<float> floats(size_t count, float magnitude = 1, float offset = 0);
  const float* vector(size_t count, float magnitude = 1, float offset = 0);
  const Norm* norm(Norm::Kind kind, size_t width);
  const Linear* linear(const LinearShape& shape);
  // In the host's memory, as a file's is.
  Table table(WeightType type, size_t rows, size_t width);
  // Pages whose every bit is set, which reads as NaN.
  std::span<std::byte* const> pages(size_t count, size_t bytes);

  // Each adds to what is compared. The rows are a whole result of rows(), with their margins.
  void expect(Rows rows);
  void expect(std::span<std::byte* const> pages, size_t bytes);

  std::vector<float> results;
  std::set<size_t> operations_run;  // by index in Operation

 private:
  class Source;

  // Each of these holds on to something, at one address, until the trial ends.
  template <class T>
  T& keep(T value) {
    return *static_cast<T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }
  template <class T>
  T* upload(const std::vector<T>& values) {
    return reinterpret_cast<T*>(keep(backend_.upload_new<T>(values)).get());
  }

  Backend& backend_;
  Random random_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace lockstep::conformance
